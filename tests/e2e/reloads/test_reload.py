"""A reload that works: who gets the new code, and how the old generation leaves."""

import os
import signal
import time
from contextlib import suppress
from http.client import IncompleteRead

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.e2e.helpers.clients import read_head, read_reply
from tests.e2e.helpers.releases import (
    GATE,
    ask_release,
    holders,
    in_background,
    read_release,
    release,
    reload,
    running,
    under_load,
    wait_for_release,
    wait_until_gone,
)
from tests.server import PATIENCE, eventually

EVENT_STREAMS = {
    "wsgi": """
        import time
        from tests.e2e.apps.wsgi import ROUTES

        def events(environ, start_response):
            start_response("200 OK", [("Content-Type", "text/event-stream")])
            while True:
                yield b"data: tick\\n\\n"
                time.sleep(0.05)

        ROUTES["events"] = events
    """,
    "asgi": """
        import asyncio

        @route
        async def events(scope, receive, send):
            await start(send, [(b"content-type", b"text/event-stream")])
            while True:
                await write(send, b"data: tick\\n\\n")
                await asyncio.sleep(0.05)
    """,
}


@pytest.mark.parametrize(
    ("interface", "workers", "preload"),
    [
        ("wsgi", 1, "--preload"),
        ("wsgi", 3, "--no-preload"),
        ("asgi", 1, "--no-preload"),
        ("asgi", 3, "--preload"),
    ],
)
def test_new_requests_get_the_new_code_while_running_ones_finish_on_the_old(
    serve_each, write_app, interface, journal, workers, preload
):
    server = serve_each("--workers", workers, preload, code=release("old"))
    old = holders(server)
    kept = [server.connect() for _ in range(6)]
    assert {ask_release(connection) for connection in kept} == {"old"}
    unfinished = server.begin("/release?stall=1")
    journal.wait("stalled")
    write_app(interface, release("new"))

    reload(server)

    assert {ask_release(connection) for connection in kept} == {"new"}
    journal.add("release")
    assert read_release(unfinished) == "old"
    assert ask_release(unfinished) == "new"
    wait_until_gone(server, old)
    assert len(server.pids("forebay-worker")) == workers
    assert " error: " not in server.log()


def test_hup_loses_no_request_and_the_old_code_serves_until_the_new_is_ready(
    serve_each, write_app, interface, journal
):
    server = serve_each(code=release("old"))
    write_app(interface, release("new", GATE))

    with under_load(server) as replies:
        server.process.send_signal(signal.SIGHUP)
        journal.wait("importing")
        assert running(server) == "old"
        journal.add("go")
        eventually(lambda: "new" in replies, server.log)

    assert set(replies) <= {"old", "new"}


def test_old_code_serves_until_the_new_lifespan_has_started(serve_asgi, write_app, journal):
    slow_start = """
        plain = app

        async def app(scope, receive, send):
            if scope["type"] == "lifespan":
                journal.add("starting")
                await journal.until("go")
            await plain(scope, receive, send)
    """
    server = serve_asgi(code=release("old"))
    write_app("asgi", release("new", slow_start))

    with in_background(reload, server) as command:
        journal.wait("starting")
        assert running(server) == "old"
        assert not command.done()
        journal.add("go")
        command.result()

    assert running(server) == "new"


def test_hup_to_the_whole_group_is_one_reload(serve_wsgi, write_app):
    server = serve_wsgi(code=release("old"))
    front = server.pids("forebay-front")
    write_app("wsgi", release("new"))

    server.signal_group(signal.SIGHUP)

    wait_for_release(server, "new")
    assert server.pids("forebay-front") == front
    assert " error: " not in server.log()


def test_creating_or_touching_the_file_reloads(serve_wsgi, write_app, tmp_path):
    server = serve_wsgi("--touch-reload", "deployed", code=release("old"))

    for name in ("created", "touched"):
        write_app("wsgi", release(name))
        (tmp_path / "deployed").touch()

        wait_for_release(server, name)


def test_edit_of_the_same_size_in_the_same_second_is_not_hidden_by_bytecode(
    serve_wsgi, write, tmp_path
):
    """Python compares only a file's size and whole seconds with those in its cached bytecode."""
    module = write("version.py", "NAME = 'old'")
    server = serve_wsgi(code="from version import NAME\n@action\ndef release(): return NAME")
    assert list(tmp_path.glob("__pycache__/version.*"))
    second = module.stat().st_mtime_ns // 10**9 * 10**9
    write("version.py", "NAME = 'new'")
    os.utime(module, ns=(second + 10**9 - 1,) * 2)

    reload(server)

    assert running(server) == "new"


def test_env_file_is_read_again(serve_wsgi, write):
    code = """
        @action
        def variables():
            return [os.environ.get(name) for name in ("CHANGED", "REMOVED", "ADDED", "GIVEN")]
    """
    write(".env", "CHANGED=old\nREMOVED=old\nGIVEN=old")
    server = serve_wsgi("--env-file", ".env", "--env", "GIVEN=given", code=code)
    write(".env", "CHANGED=new\nADDED=new\nGIVEN=new")

    reload(server)

    assert server.get("/variables").json() == ["new", None, "new", "given"]


@pytest.mark.parametrize(
    ("interface", "preload"), [("wsgi", "--no-preload"), ("asgi", "--preload")]
)
def test_old_generation_runs_atexit_and_lifespan_shutdown(serve_each, interface, journal, preload):
    code = "import atexit; atexit.register(lambda: journal.add('exited', os.getpid()))"
    server = serve_each("--workers", 2, preload, code=code)
    workers, old = server.pids("forebay-worker"), holders(server)

    reload(server)

    wait_until_gone(server, old)
    assert sorted(map(int, journal.find("exited"))) == sorted(old)
    if interface == "asgi":
        assert sorted(map(int, journal.find("shutdown"))) == sorted(workers)


def test_websocket_closes_with_1012_at_both_ends(serve_asgi, journal):
    code = """
        @route
        async def listen(scope, receive, send):
            await receive()
            await send({"type": "websocket.accept"})
            journal.add("closed", (await receive())["code"])
    """
    server = serve_asgi("--graceful-timeout", "10m", code=code)
    old = holders(server)

    with connect(f"ws://127.0.0.1:{server.port}/listen", proxy=None, open_timeout=PATIENCE) as ws:
        reload(server)
        with pytest.raises(ConnectionClosed) as closed:
            ws.recv(PATIENCE)

    assert closed.value.rcvd.code == 1012
    assert journal.wait("closed") == "1012"
    wait_until_gone(server, old)


def test_event_stream_and_request_run_until_the_graceful_timeout(serve_each, interface, journal):
    server = serve_each("--graceful-timeout", "2s", code=EVENT_STREAMS[interface])
    stuck = server.begin("/hold")
    journal.wait("held")
    with read_head(server.begin("/events")) as stream:
        old, began = holders(server), time.monotonic()

        reload(server)

        with suppress(IncompleteRead, ConnectionResetError):
            while stream.read1():
                assert time.monotonic() - began < PATIENCE, "the stream was never ended"

    assert time.monotonic() - began >= 2
    assert read_reply(stuck)[0] == 502
    wait_until_gone(server, old)
    assert server.get("/pid").status_code == 200


def test_max_concurrency_holds_over_both_generations(serve_each, journal):
    server = serve_each("--max-concurrency", 2, "--queue-timeout", "1s")
    first = server.begin("/hold")
    old = journal.wait("held")
    reload(server)
    second = server.begin("/hold")
    assert journal.wait("held", 2) != old

    assert server.get("/pid").status_code == 503

    journal.add("release")
    assert read_reply(first)[0] == read_reply(second)[0] == 200
    assert server.get("/pid").status_code == 200
