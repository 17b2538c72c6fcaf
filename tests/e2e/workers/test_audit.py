"""What a running server does with the audit's findings."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.helpers.clients import read_head, read_reply
from tests.e2e.helpers.monitoring import ADMIN, status, wait_for_status
from tests.server import eventually

CORES = ("--cpu-limit", 2)
BUSY = """
import time

@action
def busy():
    end = time.thread_time() + 0.03
    while time.thread_time() < end:
        pass
    return os.getpid()
"""
NOTES = """
NOTES = []

@action
def note():
    NOTES.append(1)
    return len(NOTES)
"""


def flood(server, path="/busy", count=8):
    replies = map(read_reply, [server.begin(path) for _ in range(count)])
    return [json.loads(body) for _, body in replies]


def line_of(server, text):
    lines = (server.directory / "main.py").read_text().splitlines()
    return f"main.py:{next(number for number, it in enumerate(lines, 1) if text in it)}"


def test_an_app_with_no_findings_gets_every_core(serve_each):
    server = serve_each(*CORES, *ADMIN, code=BUSY)

    eventually(lambda: len(set(flood(server))) > 1, server.log)
    assert status(server)["findings"] == []


def test_the_ready_line_check_and_status_give_the_line_and_the_way_out(serve_each):
    server = serve_each(*CORES, *ADMIN, code=BUSY + NOTES)
    sentence = (
        f"one process, as {line_of(server, 'NOTES.append')} keeps state in NOTES; "
        "if each process may have its own, give --workers auto"
    )

    assert sentence in server.log().splitlines()[-1]
    assert sentence in server.command("check", "main:app").stdout
    assert sentence in server.command("status").stdout
    assert status(server)["findings"] == [
        "one process, as the audit has a finding (forebay status names it); "
        "if each process may have its own, give --workers auto"
    ]


def test_the_status_repeats_the_finding_when_one_process_is_the_bottleneck(serve_wsgi):
    server = serve_wsgi("--cpu-limit", 8, *ADMIN, code=BUSY + NOTES)
    pids = set()

    def is_named(found):
        connections.extend(server.begin("/busy") for _ in range(20 - found["requests"]["queued"]))
        return found["summary"].startswith("The bottleneck is one process, as the audit has")

    connections = []
    wait_for_status(server, is_named)
    assert "The bottleneck is one process, as main.py:" in server.command("status").stdout

    pids.update(body for _, body in map(read_reply, connections))
    assert len(pids) == 1


def test_an_explicit_setting_wins_and_is_told_once(serve_each):
    server = serve_each("--workers", "auto", *CORES, code=BUSY + NOTES)

    eventually(lambda: len(set(flood(server))) > 1, server.log)
    assert server.command("reload").returncode == 0
    server.wait_for_log("the new code is serving")
    assert server.log().count("warning: --workers allows several processes, although main.py:") == 1


def test_a_reload_audits_again(serve_each, write_app, interface):
    server = serve_each(*CORES, code=BUSY)
    eventually(lambda: len(set(flood(server))) > 1, server.log)

    write_app(interface, BUSY + NOTES)
    assert server.command("reload").returncode == 0

    server.wait_for_log("keeps state in NOTES")
    assert sorted(flood(server, "/note", 40)) == list(range(1, 41))
    assert len(set(flood(server))) == 1
    write_app(interface, BUSY)
    assert server.command("reload").returncode == 0
    eventually(lambda: len(set(flood(server))) > 1, server.log)


def test_state_that_the_reading_misses_is_caught_before_a_second_process(serve_each):
    hidden = NOTES.replace("NOTES.append(1)", "eval('NOTES.append(1)')")
    server = serve_each(*CORES, code=BUSY + hidden)
    assert "one process" not in server.log()
    pids = {server.get("/pid").json()}
    server.get("/note")

    eventually(
        lambda: pids.update(flood(server)) or "has changed NOTES" in server.log(), server.log
    )

    assert len(pids | set(flood(server))) == 1


@pytest.mark.parametrize(
    ("start", "finding"),
    [
        ("asyncio.create_task(tick())", "leaves task tick running"),
        ("asyncio.get_running_loop().call_later(99, ring)", "leaves timer ring running"),
        ("state['seen'] = Seen()", "keeps state in Seen.paths"),
        ("state['rooms'] = {}", "keeps state in rooms, of the lifespan's state"),
    ],
)
def test_what_the_lifespan_starts_is_found(serve, write, start, finding):
    write(
        "main.py",
        f"""
        import asyncio, contextlib
        from fastapi import FastAPI, Request

        async def tick():
            await asyncio.sleep(99)

        def ring(): ...

        class Seen:
            def __init__(self):
                self.paths = []

            def keep(self, path):
                self.paths.append(path)

        @contextlib.asynccontextmanager
        async def lifespan(app):
            state = {{}}
            {start}
            yield state

        app = FastAPI(lifespan=lifespan)

        @app.post("/")
        def join(request: Request, name: str):
            request.state.rooms[name] = 1
        """,
    )

    assert finding in serve("main:app").log()


def test_the_audit_logs_no_value(serve_each):
    code = 'VAULT = {"hunter2": "swordfish"}\ndef keep(it): VAULT["hunter2"] = it'
    server = serve_each(*ADMIN, code=code)

    shown = server.log() + server.admin("/status.json").text
    assert "keeps state in VAULT" in shown
    assert "hunter2" not in shown
    assert "swordfish" not in shown


# One request at a time

CURRENT_USER = """
import signal, threading, time
from tests.e2e.apps.wsgi import ROUTES

user = None

@action
def greet(name):
    global user
    user = name
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    time.sleep(0.005)
    return user

def events(environ, start_response):
    start_response("200 OK", [("Content-Type", "text/event-stream")])
    yield b"first"
    journal.wait("release")
    yield b"second"

ROUTES["events"] = events
"""


def test_no_request_sees_anothers_data_and_a_stream_holds_none_up(serve_wsgi, journal):
    server = serve_wsgi(*CORES, code=CURRENT_USER)
    assert "rebinds user for each request" in server.log()

    with read_head(server.begin("/events")) as stream:
        names = [f"user{number}" for number in range(30)]
        connections = [server.begin(f"/greet?name={name}") for name in names]

        assert [json.loads(read_reply(it)[1]) for it in connections] == names
        journal.add("release")
        assert stream.read() == b"firstsecond"


def test_a_stream_holds_up_no_request_of_a_stateless_app_on_the_main_thread(serve_wsgi, journal):
    server = serve_wsgi(*CORES, code=CURRENT_USER.replace("    global user\n", ""))

    with read_head(server.begin("/events")):
        assert server.get("/greet?name=ada").json() == "ada"
        journal.add("release")


def test_a_slow_request_on_the_main_thread_shows_its_own_stack(serve_wsgi, journal):
    server = serve_wsgi(code=CURRENT_USER)
    server.begin("/hold")
    journal.wait("held")

    assert 'journal.wait("release")' in server.command("requests").stdout


LIBRARY_ALARM = {
    "plain": """
        def app(environ, start_response):
            body = view().encode()
            start_response("200 OK", [])
            return [body]
    """,
    "flask": """
        import flask
        app = flask.Flask(__name__)
        app.get("/")(view)
    """,
    "django": """
        from django.conf import settings
        from django.core.wsgi import get_wsgi_application
        from django.http import HttpResponse
        from django.urls import path
        settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
        urlpatterns = [path("", lambda request: HttpResponse(view()))]
        app = get_wsgi_application()
    """,
}


@pytest.mark.parametrize("framework", LIBRARY_ALARM)
@pytest.mark.parametrize("has_state", [False, True], ids=["stateless", "stateful"])
def test_a_librarys_wrong_thread_error_changes_to_one_thread_for_good(
    serve, write, tmp_path, framework, has_state
):
    (tmp_path / "site-packages").mkdir()
    write("site-packages/alarms.py", "import signal\ndef arm(): signal.signal(14, signal.SIG_DFL)")
    view = f"""
        import alarms
        SEEN = []
        def view():
            {"SEEN.append(1)" if has_state else "pass"}
            alarms.arm()
            return str(len(SEEN))
    """
    write("main.py", view + LIBRARY_ALARM[framework])
    server = serve("main:app", "--pythonpath", "site-packages")

    assert server.get("/").status_code == 500
    with ThreadPoolExecutor(4) as clients:
        replies = list(clients.map(server.get, ["/"] * 20))

    assert {reply.status_code for reply in replies} == {200}
    assert max(int(reply.text) for reply in replies) == 21 * has_state
    server.wait_for_log("one request at a time in each process, as main.py:6 has failed on another")


# What only one process can hold

HOLDERS = {
    "port": "import socket\nheld = socket.create_server(('127.0.0.1', {port}))\n",
    "lock": "import fcntl\nheld = open('lock', 'w')\nfcntl.lockf(held, fcntl.LOCK_EX)\n",
}


@pytest.fixture(params=HOLDERS)
def holder(request):
    # Bound and not listening: the app may take the port, but no other test is given it.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        reserved.bind(("127.0.0.1", 0))
        yield HOLDERS[request.param].format(port=reserved.getsockname()[1])


def test_an_app_that_holds_it_reloads_and_loses_no_request(
    serve_each, write_app, interface, holder
):
    server = serve_each(code=holder + "@action\ndef version(): return 1")
    write_app(interface, holder + "@action\ndef version(): return 22")

    with server.in_background("reload") as result:
        eventually(lambda: server.get("/version").raise_for_status().json() == 22, server.log)

    assert result.returncode == 0


def test_an_app_that_holds_it_is_recycled(serve_each, holder):
    server = serve_each("--max-requests", 3, code=holder)
    pids = set()

    eventually(lambda: pids.add(server.get("/pid").json()) or len(pids) == 3, server.log)

    assert "did not start" not in server.log()


SAVED = """
import atexit, json

NOTES = json.load(open("notes.json")) if os.path.exists("notes.json") else []

@atexit.register
def save():
    with open("notes.json", "w") as file:
        json.dump(NOTES, file)

@action
def note():
    NOTES.append(1)
    return len(NOTES)
"""


def test_state_that_is_saved_at_the_exit_outlives_recycling_a_reload_and_a_stop(serve_each):
    server = serve_each("--max-requests", 2, code=SAVED)

    assert [server.get("/note").json() for _ in range(2)] == [1, 2]
    server.wait_for_log("before its replacement starts, as the app cannot run twice")
    assert server.get("/note").json() == 3
    assert server.command("reload").returncode == 0
    assert server.get("/note").json() == 4
    assert server.stop() == 0
    assert json.loads((server.directory / "notes.json").read_text()) == [1] * 4


def test_every_thread_has_the_arithmetic_that_the_import_chose(serve_wsgi):
    code = """
        import decimal

        decimal.getcontext().rounding = decimal.ROUND_HALF_UP
        HUGE = 2**16384

        @action
        def price():
            return str(decimal.Decimal("2.665").quantize(decimal.Decimal("0.01")))
    """

    assert serve_wsgi(code=code).get("/price").json() == "2.67"
