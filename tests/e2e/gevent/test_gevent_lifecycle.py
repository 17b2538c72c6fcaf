"""Stops, reloads, timeouts and listings of workers that run greenlets."""

import pytest

from tests.e2e.helpers.clients import read_reply
from tests.server import eventually, is_alive

HOOKS = """
import atexit

def note(word):
    return lambda: time.sleep(0.001) or journal.add(word, os.getpid())

started, ended = note("post-fork"), note("worker-exit")
atexit.register(note("atexit"))

@action
def background():
    threading.Thread(target=lambda: (journal.wait("worker-exit"), note("thread")())).start()

@action
def stuck(how):
    try:
        journal.add("stuck")
        (block if how == "blocking" else time.sleep)(99)
    finally:
        journal.add("unwound")
"""


@pytest.fixture
def serve_with_hooks(serve_gevent, write):
    write("forebay.toml", "[hooks]\npost-fork = 'main:started'\nworker-exit = 'main:ended'")
    return lambda *arguments: serve_gevent("--workers", 1, *arguments, code=HOOKS)


def test_a_stop_waits_for_requests_and_threads_and_runs_the_hooks(serve_with_hooks, journal):
    server = serve_with_hooks()
    pid = server.get("/pid").json()
    server.get("/background")
    held = server.begin("/hold")
    journal.wait("held")

    server.process.terminate()
    server.wait_for_log("stopping on")
    journal.add("release")

    assert read_reply(held) == (200, b"released")
    assert server.wait() == 0
    steps = [line.split()[0] for line in journal.lines() if line.endswith(f" {pid}")]
    assert steps == ["post-fork", "held", "worker-exit", "thread", "atexit"]


def test_the_deadline_of_a_stop_shows_the_greenlet_that_holds_it_up(serve_gevent):
    code = """
    def linger():
        time.sleep(99)

    action(lambda: threading.Thread(target=linger).start())
    """
    server = serve_gevent("--workers", 1, "--no-preload", "--graceful-timeout", "2s", code=code)
    server.get("/<lambda>")

    assert server.stop() == 0
    assert "in linger\n" in server.log()


def test_a_request_outlives_a_reload_and_recycling(serve_gevent, journal):
    server = serve_gevent("--workers", 1, "--max-requests", 5)
    held = server.begin("/hold")
    old = int(journal.wait("held"))

    assert server.command("reload").returncode == 0
    new = server.get("/pid").json()
    eventually(lambda: server.get("/pid").json() not in (old, new))
    journal.add("release")

    assert read_reply(held) == (200, b"released")
    eventually(lambda: not is_alive(old) and not is_alive(new))


@pytest.mark.parametrize("how", ["waiting", "blocking"])
def test_a_timeout_logs_the_stack_and_replaces_the_worker(serve_with_hooks, journal, how):
    server = serve_with_hooks("--timeout", "1s")
    pid = server.get("/pid").json()

    assert server.get(f"/stuck?how={how}").status_code == 504

    server.wait_for_log("in stuck")
    eventually(lambda: not is_alive(pid))
    assert str(pid) in journal.find("worker-exit")
    assert str(pid) in journal.find("atexit")
    assert bool(journal.find("unwound")) == (how == "waiting")
    assert ("blocks gevent's hub" in server.log()) == (how == "blocking")
    assert server.get("/pid").json() != pid


def test_a_request_that_waits_only_on_an_event_is_abandoned_quietly(serve_gevent, journal):
    code = """
    @action
    def forever():
        try:
            all_here.wait()
        finally:
            journal.add("unwound")
    """
    server = serve_gevent("--workers", 1, "--timeout", "1s", code=code)
    pid = server.get("/pid").json()

    assert server.get("/forever").status_code == 504

    eventually(lambda: not is_alive(pid))
    assert journal.find("unwound")
    assert "LoopExit" not in server.log()


def test_the_listing_shows_a_suspended_request_and_what_blocks_it(serve_with_hooks, journal):
    server = serve_with_hooks()
    server.begin("/hold")
    journal.wait("held")
    assert "in hold" in server.command("requests").stdout
    server.begin("/stuck?how=blocking")
    journal.wait("stuck")

    suspended, blocking = server.command("requests").stdout.split("GET /stuck")

    assert "in hold" in suspended
    assert "in stuck" in suspended.partition("gevent's hub is blocked at:")[2]
    assert "This request blocks gevent's hub:" in blocking
