"""WSGI apps in greenlets. The conformance suite covers what they share with threads."""

import os
import signal
import textwrap
import threading
from http.client import IncompleteRead
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from forebay._native import LINUX_CALLS
from tests.e2e.helpers.clients import ENDLESS, burst, read_head, read_reply
from tests.e2e.helpers.greenlets import PATCH, all_at_once, meet, stop_cleanly
from tests.server import PATIENCE, eventually

# Sharing the thread


def test_max_concurrency_caps_the_greenlets(serve_gevent):
    code = """
    inside = set()

    @action
    def count():
        inside.add(gevent.getcurrent())
        time.sleep(0.05)
        seen = len(inside)
        inside.remove(gevent.getcurrent())
        return seen
    """
    server = serve_gevent("--workers", 1, "--max-concurrency", 3, code=code)

    assert max(all_at_once(server, ["/count"] * 30)) == 3


def test_requests_sent_ahead_give_way_to_other_greenlets(serve_gevent):
    code = """
    import threading

    ticks = 0

    def tick():
        global ticks
        while True:
            ticks += 1
            gevent.sleep(0.0001)

    gevent.spawn(tick)

    @action
    def work(slowly=""):
        until = time.monotonic() + 0.0005 * bool(slowly)
        while time.monotonic() < until:
            pass
        return [threading.current_thread().name, ticks]
    """
    server = serve_gevent("--workers", 1, code=code)

    # By link, since the hub runs every one that is ready before it looks at its timers.
    seen = [read_reply(each)[1] for each in burst(server, ["/work?slowly=1"] * 60)]

    assert max(map(seen.count, seen)) <= 10


@pytest.mark.parametrize("chunk", [b"", b"x"])
def test_a_stream_that_never_waits_gives_way(serve_gevent, journal, chunk):
    code = f"""
    @route
    def spin(environ, start_response):
        start_response("200 OK", [])
        journal.add("spinning")
        while not all_here.is_set():
            yield {chunk}
    """
    server = serve_gevent("--workers", 1, code=code)
    spinning = server.begin("/spin")
    journal.wait("spinning")

    meet(server, 1)

    assert read_reply(spinning)[0] == 200


def test_a_stream_that_waits_by_itself_catches_its_own_timeout(serve_gevent):
    code = """
    @route
    def budget(environ, start_response):
        start_response("200 OK", [])
        for _ in range(5):
            # It is overdue at the yield, so it fires at the very next switch.
            with gevent.Timeout(0.001, False):
                block(0.005)
                yield b"."
                gevent.event.Event().wait()
    """
    server = serve_gevent("--workers", 1, code=code)

    assert server.get("/budget").text == "....."


def test_a_blocked_hub_leads_to_more_workers(serve_gevent):
    code = "@action\ndef blocking(): return block(0.05) or os.getpid()"
    server = serve_gevent("--workers", "auto", "--cpu-limit", 2, code=code)

    eventually(lambda: len(set(all_at_once(server, ["/blocking"] * 16))) > 1, server.log)


def test_each_request_has_its_own_context_and_thread_locals(serve_gevent):
    code = """
    from contextvars import ContextVar

    variable, local = ContextVar("variable"), threading.local()

    @action
    def keep(value):
        variable.set(value)
        local.value = value
        meet(10)
        return variable.get() + local.value
    """
    server = serve_gevent("--workers", 1, code=code)

    kept = all_at_once(server, [f"/keep?value={number}" for number in range(10)])

    assert kept == [f"{number}{number}" for number in range(10)]


# Other greenlets, and what they throw


@pytest.mark.parametrize("spawn", ["gevent.spawn", "gevent.get_hub().threadpool.spawn"])
def test_others_may_write_while_a_write_waits_for_the_client(serve_gevent, journal, spawn):
    code = f"""
    @route
    def both(environ, start_response):
        write = start_response("200 OK", [("Content-Type", "text/event-stream")])
        writers = [{spawn}(write, letter * 20_000_000) for letter in (b"a", b"b")]
        journal.add("writing")
        write(b"c" * 20_000_000)
        gevent.wait(writers)
        return []
    """
    server = serve_gevent("--workers", 1, code=code)
    connection = server.begin("/both")
    journal.wait("writing")

    assert server.get("/pid").status_code == 200
    _, body = read_reply(connection)

    size = 20_000_000
    pieces = sorted(body[start : start + size] for start in range(0, len(body), size))
    assert pieces == [letter * size for letter in (b"a", b"b", b"c")]


def test_a_write_that_outlives_its_request_raises(serve_gevent, journal):
    code = """
    @route
    def late(environ, start_response):
        writer = gevent.Greenlet(start_response("200 OK", []), b"late")
        gevent.getcurrent().link(lambda _: writer.start_later(0.05))
        writer.link(lambda _: journal.add("raised", writer.exception))
        return [b"done"]
    """
    server = serve_gevent(code=code)

    assert server.get("/late").text == "done"
    assert "has ended" in journal.wait("raised")


def test_a_write_that_times_out_cuts_the_reply_off_even_if_the_app_goes_on(serve_gevent, journal):
    code = """
    @route
    def impatient(environ, start_response):
        write = start_response("200 OK", [("Content-Type", "text/event-stream")])
        with gevent.Timeout(0.2, False):
            write(b"x" * 100_000_000)
        journal.add("gave-up")
        return []
    """
    server = serve_gevent("--workers", 1, "--max-concurrency", 1, code=code)
    connection = server.begin("/impatient", receive_buffer=4096)
    journal.wait("gave-up")

    with pytest.raises((IncompleteRead, ConnectionResetError)):
        read_reply(connection)
    assert server.get("/pid").status_code == 200


@pytest.mark.parametrize("path", ["/hold", f"/blocks?count={ENDLESS}&kind=text/event-stream"])
def test_killing_a_request_ends_its_greenlet_and_no_other(serve_gevent, journal, path):
    code = """
    inner, victims = app, []

    def app(environ, start_response):
        victims.append(gevent.getcurrent())
        journal.add("entered")
        return inner(environ, start_response)

    @action
    def kill():
        victims[0].kill()
        return os.getpid()
    """
    server = serve_gevent("--workers", 1, code=code)
    connection = server.begin(path)
    journal.wait("entered")

    pid = server.get("/kill").json()

    with read_head(connection) as reply:
        if path == "/hold":
            assert reply.status == 500
        else:
            with pytest.raises((IncompleteRead, ConnectionResetError)):
                reply.read()
    assert meet(server, 3) == {pid}
    assert server.stop() == 0


# The app's process


def test_the_apps_signal_handlers_run(serve_gevent, journal):
    code = """
    signal.signal(signal.SIGUSR2, lambda *_: journal.add("plain") or 1 / 0)
    gevent.signal_handler(signal.SIGWINCH, journal.add, "green")
    """
    server = serve_gevent("--workers", 1, code=code)
    pid = server.get("/pid").json()

    os.kill(pid, signal.SIGUSR2)
    os.kill(pid, signal.SIGWINCH)

    journal.wait("plain")
    journal.wait("green")
    server.wait_for_log("ZeroDivisionError")
    assert server.get("/pid").json() == pid


def test_subprocesses_run_side_by_side(serve_gevent):
    code = """
    @action
    def echo(word):
        child = subprocess.Popen("cat", stdin=-1, stdout=-1, text=True)
        meet(5)
        return child.communicate(word)[0], child.returncode
    """
    server = serve_gevent("--workers", 1, code=code)

    assert all_at_once(server, ["/echo?word=hi"] * 5) == [["hi", 0]] * 5
    stop_cleanly(server)


# Frameworks


@pytest.fixture
def upstream():
    """It answers only once ten requests are waiting."""
    everyone = threading.Barrier(10, timeout=PATIENCE)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            everyone.wait()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(32)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://localhost:{server.server_port}"
        server.shutdown()


def test_flask_requests_wait_for_an_upstream_together(serve, write, upstream):
    code = f"""
    import flask, requests, urllib3

    app = flask.Flask(__name__)
    # This recurses without end if ssl was patched too late.
    urllib3.util.create_urllib3_context()

    @app.get("/<int:number>")
    def relay(number):
        return [requests.get(f"{upstream}/{{number}}").text, flask.request.path]
    """
    write("main.py", PATCH + textwrap.dedent(code))
    server = serve("main:app", "--workers", 1)
    paths = [f"/{number}" for number in range(10)]

    assert all_at_once(server, paths) == [[path, path] for path in paths]
    assert ("; preloaded" in server.log()) == LINUX_CALLS
    stop_cleanly(server)


def test_django_has_a_connection_for_each_request_and_closes_it(serve_gevent, journal):
    code = """
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.db import connection
    from django.db.backends.sqlite3.base import DatabaseWrapper
    from django.http import JsonResponse
    from django.urls import path

    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "db", "CONN_MAX_AGE": None}
    settings.configure(ROOT_URLCONF="main", ALLOWED_HOSTS=["*"], DATABASES={"default": database})
    DatabaseWrapper._close = lambda self: journal.add("closed", id(self.connection))

    def view(request):
        connection.ensure_connection()
        meet(5)
        return JsonResponse(id(connection.connection), safe=False)

    urlpatterns = [path("", view)]
    app = get_wsgi_application()
    """
    server = serve_gevent("--workers", 1, code=code)

    opened = set(all_at_once(server, ["/"] * 5))

    assert len(opened) == 5
    eventually(lambda: set(map(int, journal.find("closed"))) == opened)
    stop_cleanly(server)
