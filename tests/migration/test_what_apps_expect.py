"""What gunicorn and uvicorn give an app without being asked."""

import pytest

LOGGING = """
import logging, os

own = logging.getLogger("shop")
own.handlers = logging.getLogger("gunicorn.error").handlers
own.setLevel(logging.getLogger("gunicorn.error").level)

def app(environ, start_response):
    for name in ("uvicorn", "uvicorn.error", "uvicorn.access", "gunicorn.error", "shop"):
        logging.getLogger(name).debug("debug of %s!", name)
        logging.getLogger(name).info("info of %s!", name)
    logging.getLogger("uvicorn.error").error("the end")
    start_response("200 OK", [])
    return [os.environ.get("SERVER_SOFTWARE", "").encode()]
"""
NAMES = ("uvicorn", "uvicorn.error", "uvicorn.access", "gunicorn.error", "shop")
FAILING = """
async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        {before}
        raise LookupError("no database")
    await send({{"type": "http.response.start", "status": 200}})
    await send({{"type": "http.response.body"}})
"""


@pytest.mark.parametrize(
    "line", ["", "--proxy-headers", "-k sync", "--log-level debug", "--log-format json"]
)
def test_servers_loggers_reach_the_log_once_at_its_level(serve, write, line):
    write("main.py", LOGGING + "logging.basicConfig()")
    server = serve("main:app", *line.split())

    server.get("/")

    # Some go straight to stderr and some by forebay's own log, so they come in any order.
    for text in ("the end", *(f"info of {name}!" for name in NAMES)):
        server.wait_for_log(text)
    assert [server.log().count(f"info of {name}!") for name in NAMES[:4]] == [1] * 4
    assert ("debug of uvicorn.error!" in server.log()) == ("debug" in line)


def test_log_config_takes_the_place_of_the_servers_handlers(serve, write, tmp_path):
    write("main.py", LOGGING)
    write(
        "log.yaml",
        """
        version: 1
        disable_existing_loggers: false
        handlers: {file: {class: logging.FileHandler, filename: own.log}}
        root: {level: DEBUG, handlers: [file]}
        """,
    )

    serve("main:app", "--log-config", "log.yaml").get("/")

    assert "debug of uvicorn.error!" in (tmp_path / "own.log").read_text()


@pytest.mark.parametrize(("line", "start"), [("-k sync", "gunicorn"), ("", "")])
def test_gunicorn_set_up_shows_in_the_environment(serve, write, line, start):
    write("main.py", LOGGING)

    assert serve("main:app", *line.split()).get("/").text.partition("/")[0] == start


@pytest.mark.parametrize("before", ["", "await receive()"])
@pytest.mark.parametrize("line", ["--lifespan on", "-k asgi --asgi-lifespan on"])
def test_lifespan_on_fails_the_start_if_the_app_raises(launch, write, line, before):
    write("main.py", FAILING.format(before=before))

    server = launch("main:app", "--bind", "127.0.0.1:0", *line.split())

    assert server.wait() == 3
    assert server.log().count("LookupError: no database") == 1


def test_lifespan_on_serves_an_app_that_has_started(serve, write):
    before = 'await receive(); await send({"type": "lifespan.startup.complete"}); await receive()'
    write("main.py", FAILING.format(before=before))
    server = serve("main:app", "--lifespan", "on")

    assert server.get("/").status_code == 200
    server.stop()
    assert "lifespan shutdown failed" in server.log()
