"""Stopping and pausing the server."""

import os
import time
from signal import SIGINT, SIGKILL, SIGQUIT, SIGTERM

import pytest

from tests.e2e.helpers.clients import (
    EVENT_SOURCE,
    ONE_THREAD,
    blocks,
    digest,
    head,
    read_head,
    read_reply,
    read_until_closed,
    suspended,
    wait_for_the_front,
)
from tests.e2e.helpers.stuck import PATIENT, assert_shows, wait_for_event
from tests.server import eventually


def is_refused(server):
    try:
        server.connect().close()
    except ConnectionError:
        return True
    return False


@pytest.mark.parametrize("signals", [[SIGTERM, SIGTERM], [SIGINT]], ids=["TERM twice", "INT"])
def test_signal_to_the_whole_group_lets_requests_finish(serve_each, journal, signals):
    server = serve_each(*PATIENT)
    connection = server.begin("/hold")
    journal.wait("held")

    for number in signals:
        server.signal_group(number)
        server.wait_for_log(f"stopping on {number.name}")
    # That line is logged before the front is told to stop.
    eventually(lambda: is_refused(server), server.log)
    journal.add("release")

    with read_head(connection) as reply:
        assert (reply.read(), reply.getheader("connection")) == (b"released", "close")
    assert server.wait() == 0
    assert server.pids() == []
    assert "error" not in server.log()


def test_term_refuses_new_connections_but_serves_queued_requests(serve_each, journal):
    server = serve_each(*ONE_THREAD, *PATIENT)
    running = server.begin("/work?stall=1")
    journal.wait("stalled")
    queued = server.begin("/pid")

    server.process.terminate()
    eventually(lambda: is_refused(server))
    journal.add("release")

    assert (read_reply(running)[0], read_reply(queued)[0]) == (200, 200)
    assert server.wait() == 0


def test_term_lets_an_upload_and_a_download_finish(serve_each):
    server = serve_each(*PATIENT)
    upload = server.connect(head("POST", "/digest", "Content-Length: 4", "Expect: 100-continue"))
    assert upload.recv(1000).startswith(b"HTTP/1.1 100")
    with read_head(server.begin("/blocks?count=256")) as download:
        server.process.terminate()
        server.wait_for_log("stopping on SIGTERM")
        upload.sendall(b"late")

        assert read_reply(upload) == (200, digest(b"late"))
        assert digest(download.read()) == digest(blocks(256))
    assert server.wait() == 0


def test_idle_connections_do_not_delay_a_stop(serve_each):
    server = serve_each(*PATIENT, "--header-timeout", "10m")
    silent, used = server.connect(), server.begin("/pid")
    read_reply(used)

    assert server.stop() == 0
    assert read_until_closed(silent) == read_until_closed(used) == b""


@pytest.mark.parametrize("signals", [[SIGINT, SIGINT], [SIGQUIT]], ids=["INT twice", "QUIT"])
def test_urgent_stop_does_not_wait_for_requests(serve_each, journal, signals):
    server = serve_each(*PATIENT)
    connection = server.begin("/work?stall=1")
    journal.wait("stalled")

    for number in signals:
        server.signal_group(number)
        server.wait_for_log("stopping")

    assert server.wait() == 0
    assert server.pids() == []
    assert not read_until_closed(connection).startswith(b"HTTP/1.1 200")


def test_graceful_timeout_ends_a_stuck_request(serve_each, journal):
    server = serve_each("--graceful-timeout", "200ms")
    connection = server.begin("/work?stall=1")
    journal.wait("stalled")

    assert server.stop() == 0
    assert server.pids() == []
    assert not read_until_closed(connection).startswith(b"HTTP/1.1 200")
    assert "--graceful-timeout" in server.log()


def test_term_during_the_import_ends_the_server(launch, write_app, journal):
    app = write_app("wsgi", 'import time; journal.add("importing"); time.sleep(600)')
    server = launch(app, "--bind", "127.0.0.1:0", *PATIENT)
    journal.wait("importing")

    assert server.stop() == 0
    assert server.pids() == []
    assert "ready on" not in server.log()


@pytest.mark.parametrize("preload", ["--preload", "--no-preload"])
def test_killed_supervisor_takes_even_a_busy_worker_with_it(serve_each, journal, preload):
    server = serve_each(
        preload,
        code="""
        import ctypes

        @action
        def hog():
            journal.add("hogging")
            ctypes.PyDLL(None).sleep(60)
        """,
    )
    server.begin("/hog")
    journal.wait("hogging")

    server.process.kill()

    assert eventually(lambda: server.pids() == [], server.log)


def test_pausing_every_process_kills_nothing_and_times_nothing_out(serve_each, journal):
    timeouts = [f"--{name}=2s" for name in ("queue-timeout", "header-timeout", "io-timeout")]
    server = serve_each(*ONE_THREAD, *timeouts, "--keep-alive=2s")
    processes = server.pids()
    idle = server.begin("/pid")
    read_reply(idle)
    running = server.begin("/work?stall=1")
    journal.wait("stalled")
    queued = server.begin("/pid")
    mid_head = server.connect(b"GET /pid HTTP/1.1\r\n")
    mid_body = server.connect(head("POST", "/digest", "Content-Length: 2") + b"a")
    wait_for_the_front(server)

    with suspended(*processes):
        time.sleep(2.5)  # The pause itself, longer than every timeout.
    wait_for_the_front(server)
    journal.add("release")
    idle.sendall(head("GET", "/pid"))
    mid_head.sendall(b"Host: test\r\n\r\n")
    mid_body.sendall(b"b")

    connections = (idle, running, queued, mid_head, mid_body)
    assert [read_reply(connection)[0] for connection in connections] == [200] * 5
    assert server.pids() == processes


def test_drain_delay_keeps_serving_but_closes_each_connection(serve_each):
    server = serve_each(*PATIENT, "--drain-delay", "10m")
    kept = server.begin("/pid")
    read_reply(kept)

    server.signal_group(SIGTERM)
    eventually(lambda: server.get("/pid").headers.get("connection") == "close", server.log)
    server.signal_group(SIGTERM)
    kept.sendall(head("GET", "/pid"))

    for connection in (kept, server.begin("/pid")):
        with read_head(connection) as reply:
            assert (reply.status, reply.getheader("connection")) == (200, "close")
            reply.read()
        assert read_until_closed(connection) == b""
    assert server.process.poll() is None


def test_drain_follows_the_delay(serve_each, journal):
    server = serve_each(*PATIENT, "--drain-delay", "500ms")
    connection = server.begin("/hold")
    journal.wait("held")
    began = time.monotonic()

    server.process.terminate()
    eventually(lambda: is_refused(server))

    assert time.monotonic() - began >= 0.5
    journal.add("release")
    assert read_reply(connection) == (200, b"released")
    assert server.wait() == 0


def test_worker_that_dies_during_the_drain_delay_is_replaced(serve_each):
    server = serve_each("--workers", 1, "--drain-delay", "10m")
    worker = server.get("/pid").json()
    server.process.terminate()
    server.wait_for_log("SIGTERM")

    os.kill(worker, SIGKILL)
    server.wait_for_log("SIGKILL")

    assert server.get("/pid").json() != worker


@pytest.mark.parametrize("signals", [[SIGINT], [SIGTERM, SIGINT]], ids=["INT", "TERM then INT"])
def test_int_skips_the_drain_delay_but_not_the_drain(serve_wsgi, journal, signals):
    server = serve_wsgi(*PATIENT, "--drain-delay", "10m")
    connection = server.begin("/hold")
    journal.wait("held")

    for number in signals:
        server.signal_group(number)
        server.wait_for_log(signals[0].name)
    eventually(lambda: is_refused(server), server.log)
    journal.add("release")

    assert read_reply(connection) == (200, b"released")
    assert server.wait() == 0


def test_deadline_names_the_request_that_is_still_running(serve_stuck, journal, way):
    server = serve_stuck(way.interface, *way.flags, "--graceful-timeout", "500ms")
    server.begin(f"{way.path}?name=secret")
    journal.wait("stuck")

    assert server.stop() == 0

    event = wait_for_event(server, "--graceful-timeout")
    assert f"GET {way.path}" in event
    assert_shows(event, way.route)
    assert "secret" not in server.log()
    assert server.pids() == []


STUCK_IN_ATEXIT = """
import atexit

@atexit.register
def flush():
    journal.wait("never")
"""

STUCK_IN_LIFESPAN = """
async def app(scope, receive, send):
    await receive()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await flush()

async def flush():
    await journal.until("never")
"""


@pytest.mark.parametrize(
    ("interface", "code"),
    [("wsgi", STUCK_IN_ATEXIT), ("asgi", STUCK_IN_ATEXIT), ("asgi", STUCK_IN_LIFESPAN)],
    ids=["wsgi atexit", "asgi atexit", "lifespan"],
)
def test_deadline_names_the_worker_that_is_stuck_on_its_way_out(serve_app, interface, code):
    flags = ("--workers", 1, "--no-preload", "--graceful-timeout", "3s")
    server = serve_app(interface, *flags, code=code)
    [worker] = server.pids("forebay-worker")

    assert server.stop() == 0

    event = wait_for_event(server, "--graceful-timeout")
    assert f"process {worker}" in event
    assert_shows(event, "flush")
    assert server.pids() == []


IDLE_STREAM = """
import atexit, threading

def finish_later():
    journal.wait("finish")
    journal.add("finished")

def app(environ, start_response):
    threading.Thread(target=finish_later).start()
    start_response("200 OK", [("Content-Type", "text/event-stream")])
    yield b"data: hello\\n\\n"
    threading.Event().wait()

def farewell():
    journal.add("hook")
    atexit.register(journal.add, "atexit")
"""


@pytest.mark.parametrize("threads", [1, 4])
def test_idle_wsgi_event_stream_holds_up_no_stop_but_the_apps_thread_does(
    serve_wsgi, write, journal, threads
):
    write("forebay.toml", '[hooks]\nworker-exit = "main:farewell"')
    server = serve_wsgi("--threads", threads, "--graceful-timeout", "10m", code=IDLE_STREAM)
    assert server.connect(head("GET", "/", EVENT_SOURCE)).recv(100).startswith(b"HTTP/1.1 200")

    server.process.terminate()
    journal.wait("hook")
    journal.add("finish")

    assert server.wait() == 0
    assert journal.lines() == ["hook", "finish", "finished", "atexit"]


def test_front_that_dies_during_a_stop_is_reported(serve_wsgi, journal):
    server = serve_wsgi("--graceful-timeout", "10m")
    server.begin("/hold")
    journal.wait("held")
    server.process.terminate()
    server.wait_for_log("stopping on")

    os.kill(*server.pids("forebay-front"), SIGKILL)

    server.wait_for_log("during the stop, with its connections")
