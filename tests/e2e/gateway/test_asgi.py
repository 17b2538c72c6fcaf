"""ASGI's HTTP, lifespan and event loops."""

import pytest

from tests.e2e.helpers.clients import EVENT_SOURCE, blocks, digest, head, read_head, read_reply

each_loop = pytest.mark.parametrize("loop", ["uvloop", "asyncio"])

EVENTS = """
@route
async def events(scope, receive, send):
    await receive()
    await start(send, [(b"content-type", b"text/event-stream")])
    await write(send, b"data: 1\\n\\n")
    journal.add("received", (await receive())["type"])
    try:
        while True:
            await write(send, b"data: 2\\n\\n")
    except OSError:
        journal.add("raised")
        raise
"""

BACKGROUND = """
@route
async def background(scope, receive, send):
    await reply(send, b"accepted")
    await journal.until("release")
    journal.add("finished")
"""

LOOP_NAME = """
import asyncio

@action
def loop():
    return type(asyncio.get_running_loop()).__module__.split(".")[0]
"""


@each_loop
def test_chosen_loop_streams_both_ways(serve_asgi, loop):
    server = serve_asgi("--loop", loop, code=LOOP_NAME)

    assert server.get("/loop").json() == loop
    body = server.get("/blocks?count=100").content
    assert server.request("POST", "/digest", content=body).content == digest(blocks(100))
    assert server.stop() == 0


def test_uvloop_is_the_default(shared):
    assert shared("asgi", code=LOOP_NAME).get("/loop").json() == "uvloop"


def test_without_uvloop_asyncio_serves_unless_uvloop_was_asked_for(serve_asgi, launch, write):
    write("uvloop.py", "raise ModuleNotFoundError(\"No module named 'uvloop'\")")

    assert serve_asgi(code=LOOP_NAME).get("/loop").json() == "asyncio"

    insistent = launch("main:app", "--bind", "127.0.0.1:0", "--loop", "uvloop")
    assert insistent.wait() == 2
    assert "install uvloop" in insistent.log()


@each_loop
def test_each_request_gets_a_fresh_copy_of_the_start_up_context(serve_asgi, loop):
    server = serve_asgi(
        *("--workers", 1, "--loop", loop),
        code="""
        from contextvars import ContextVar

        user = ContextVar("user")
        user.set(b"nobody")

        @route
        async def visit(scope, receive, send):
            before = user.get()
            user.set(b"somebody")
            while (await receive())["more_body"]:
                pass
            await reply(send, before + b" " + user.get())
        """,
    )
    connection = server.connect()

    # Resuming a paused upload is where a context has leaked in other servers.
    for size in (0, 2_000_000, 0):
        connection.sendall(head("POST", "/visit", f"Content-Length: {size}") + bytes(size))
        assert read_reply(connection) == (200, b"nobody somebody")


@each_loop
def test_client_that_leaves_an_idle_stream_is_noticed(serve_asgi, journal, loop):
    server = serve_asgi("--loop", loop, code=EVENTS)
    connection = server.begin("/events")
    with read_head(connection) as reply:
        assert reply.read(9) == b"data: 1\n\n"

    connection.close()

    assert journal.wait("received") == "http.disconnect"
    journal.wait("raised")
    assert server.stop() == 0
    assert "Traceback" not in server.log()


def test_open_event_stream_is_disconnected_before_lifespan_shutdown(serve_asgi, journal):
    server = serve_asgi("--workers", 1, "--graceful-timeout", "10m", code=EVENTS)

    with read_head(server.connect(head("GET", "/events", EVENT_SOURCE))):
        assert server.stop() == 0

    words = [line.split()[0] for line in journal.lines()]
    assert words == ["startup", "received", "raised", "shutdown"]


def test_background_task_outlives_its_connection_and_delays_a_stop(serve_asgi, journal):
    server = serve_asgi("--workers", 1, code=BACKGROUND)

    assert server.get("/background").text == "accepted"
    server.process.terminate()
    server.wait_for_log("stopping on SIGTERM")
    journal.add("release")

    assert server.wait() == 0
    assert [line.split()[0] for line in journal.lines()[-2:]] == ["finished", "shutdown"]


def test_background_task_does_not_hold_up_its_connection(serve_asgi, journal):
    connection = serve_asgi(code=BACKGROUND).begin("/background")
    assert read_reply(connection) == (200, b"accepted")

    connection.sendall(head("GET", "/pid"))

    assert read_reply(connection)[0] == 200
    assert not journal.find("finished")


def test_exception_after_the_apps_own_500_is_logged(serve_asgi):
    server = serve_asgi(
        code="""
        @route
        async def fail(scope, receive, send):
            await reply(send, b"our own page", 500)
            raise LookupError("the cause")
        """
    )

    assert server.get("/fail").text == "our own page"
    server.wait_for_log("LookupError: the cause")
    assert "main.py" in server.log()


def test_lifespan_runs_in_each_worker_and_its_state_reaches_requests(serve_asgi, journal):
    server = serve_asgi(
        *("--workers", 2, "--preload"),
        code="""
        inner = app

        async def app(scope, receive, send):
            if scope["type"] == "lifespan":
                scope["state"]["owner"] = os.getpid()
                await inner(scope, receive, send)
            else:
                await reply(send, b"%r" % (scope["state"] == {"owner": os.getpid()}))
        """,
    )
    workers = sorted(map(str, server.pids("forebay-worker")))

    assert sorted(journal.find("startup")) == workers
    assert server.get("/").text == "True"
    assert server.stop() == 0
    assert sorted(journal.find("shutdown")) == workers


def test_failed_start_up_is_one_traceback_and_exit_3(launch, write):
    write(
        "main.py",
        """
        from starlette.applications import Starlette
        from contextlib import asynccontextmanager

        @asynccontextmanager
        async def lifespan(app):
            raise LookupError("no database")
            yield

        app = Starlette(lifespan=lifespan)
        """,
    )

    server = launch("main:app", "--bind", "127.0.0.1:0", "--workers", 3)

    assert server.wait() == 3
    assert server.log().count("Traceback") == server.log().count("LookupError: no database") == 1
    assert "ready on" not in server.log()
    assert server.pids() == []


def test_app_that_rejects_lifespan_starts_quietly(serve_asgi):
    server = serve_asgi(
        code="""
        async def app(scope, receive, send):
            if scope["type"] != "http":
                raise ValueError("only HTTP is handled")
            await reply(send, b"served")
        """
    )

    assert server.get("/").text == "served"
    assert server.stop() == 0
    assert "only HTTP" not in server.log()


def test_failed_shutdown_is_logged(serve_asgi):
    server = serve_asgi(
        code="""
        async def app(scope, receive, send):
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await send({"type": "lifespan.shutdown.failed", "message": "pool would not close"})
        """
    )

    server.stop()

    assert "pool would not close" in server.log()
