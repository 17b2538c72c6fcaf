"""The death of a worker, the template or the front."""

import os
import re
import signal
import time
from http.client import IncompleteRead

import pytest

from tests.e2e.helpers.clients import ONE_THREAD, burst, read_head, read_reply, read_until_closed
from tests.e2e.helpers.stuck import assert_shows, log_events, unstick, wait_for_event
from tests.server import eventually, is_alive

CRASH = """
import ctypes, resource, signal

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
ENDINGS = {
    "segfault": lambda: ctypes.string_at(0),
    "abort": os.abort,
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "exit": lambda: os._exit(7),
}

@action
def crash(how):
    ENDINGS[how]()
"""


def kill(pid):
    os.kill(int(pid), signal.SIGKILL)


def test_started_request_is_not_retried_but_unstarted_ones_are(serve_each, journal):
    server = serve_each(*ONE_THREAD)
    names = [str(number) for number in range(12)]
    started, *others = burst(
        server, ["/work?name=slow&stall=1", *(f"/work?name={name}" for name in names)]
    )

    kill(journal.wait("stalled"))

    assert read_reply(started)[0] == 502
    assert {read_reply(connection)[0] for connection in others} == {200}
    assert sorted(journal.find("started")) == sorted(["slow", *names])


@pytest.mark.parametrize("preload", ["--preload", "--no-preload"])
def test_dead_worker_is_logged_and_replaced(serve_each, journal, preload):
    server = serve_each("--workers", 1, preload)
    connection = server.begin("/hold")
    worker = int(journal.wait("held"))

    kill(worker)

    assert read_reply(connection)[0] == 502
    assert server.get("/pid").json() != worker
    server.wait_for_log(f"worker {worker} was killed by SIGKILL")
    server.wait_for_log("GET /hold got 502")


def test_crash_spares_the_other_workers_request(serve_each, journal):
    server = serve_each("--workers", 2, "--threads", 1)
    doomed = server.begin("/work?stall=1")
    victim = journal.wait("stalled")
    spared = server.begin("/work?stall=1")
    journal.wait("stalled", 2)

    kill(victim)

    assert read_reply(doomed)[0] == 502
    journal.add("release")
    assert read_reply(spared)[0] == 200


def test_reply_cut_off_by_a_crash_does_not_look_complete(serve_each, journal):
    server = serve_each()
    with read_head(server.begin("/halves")) as reply:
        assert reply.read(5) == b"first"

        kill(journal.wait("held"))

        with pytest.raises((IncompleteRead, ConnectionResetError)):
            reply.read()


def test_cut_off_reply_to_http10_ends_in_a_reset(serve_each, journal):
    """Without framing, a plain close would say that the reply is whole."""
    server = serve_each()
    with read_head(server.connect(b"GET /halves HTTP/1.0\r\n\r\n")) as reply:
        assert reply.read(5) == b"first"

        kill(journal.wait("held"))

        with pytest.raises(ConnectionResetError):
            reply.read()


def test_workers_outlive_the_template_and_are_still_replaced(serve_each):
    server = serve_each("--workers", 1, "--preload")
    worker = server.get("/pid").json()
    [template] = server.pids("forebay-app")

    kill(template)
    server.wait_for_log(f"the template (pid {template}) was killed")
    assert server.get("/pid").json() == worker
    kill(worker)
    server.wait_for_log(f"worker {worker} ")

    assert server.get("/pid").json() != worker
    assert server.stop() == 0
    assert server.pids() == []


def test_front_is_restarted_and_connections_wait_for_it(serve_each, journal):
    server = serve_each("--workers", 1)
    lost = server.begin("/hold")
    old_worker = int(journal.wait("held"))
    [front] = server.pids("forebay-front")

    kill(front)

    assert read_until_closed(lost) == b""
    assert server.get("/pid").status_code == 200
    server.wait_for_log("the front was killed by SIGKILL")
    journal.add("release")
    eventually(lambda: not is_alive(old_worker), server.log)
    assert len(journal.find("held")) == 1
    assert server.stop() == 0


def test_replacement_that_cannot_import_is_tried_until_it_can(serve_each, write_app, interface):
    server = serve_each("--workers", 1, "--no-preload")
    worker = server.get("/pid").json()
    write_app(interface, "import missing_module")

    kill(worker)
    server.wait_for_log("a worker did not start")
    waiting = server.begin("/pid")
    write_app(interface)

    assert read_reply(waiting)[0] == 200
    assert "missing_module" in server.log()


def test_sys_exit_in_a_handler_fails_only_that_request(serve_each):
    server = serve_each("--workers", 1, code="action(sys.exit)")
    worker = server.get("/pid").json()

    assert server.get("/exit").status_code == 500
    assert server.get("/pid").json() == worker


def test_worker_that_holds_the_gil_is_not_declared_dead(serve_each, journal, tmp_path):
    """It holds the GIL in one C call for as long as another request takes to time out."""
    os.mkfifo(tmp_path / "fifo")
    server = serve_each(
        *("--workers", 1, "--threads", 2, "--queue-timeout", "1s"),
        code="""
        import ctypes

        @action
        def hog():
            libc = ctypes.PyDLL(None)
            journal.add("hogging", os.getpid())
            libc.open(b"fifo", os.O_RDONLY)
            return os.getpid()
        """,
    )
    hog = server.begin("/hog")
    worker = journal.wait("hogging")

    eventually(lambda: server.get("/pid").status_code == 503)
    (tmp_path / "fifo").write_bytes(b"")

    assert read_reply(hog) == (200, worker.encode())
    assert server.get("/pid").json() == int(worker)


@pytest.mark.slow
def test_call_that_holds_the_gil_for_ten_seconds_is_left_alone(serve_stuck, journal):
    server = serve_stuck("asgi")
    hog = server.begin("/hog")
    worker = journal.wait("stuck")
    log = server.log()

    time.sleep(10)  # The call itself.
    unstick(server, journal)

    assert read_reply(hog)[0] == 200
    assert server.get("/pid").text == worker
    assert server.log() == log


@pytest.mark.parametrize(
    ("how", "ending", "has_stack"),
    [
        ("segfault", "SIGSEGV", True),
        ("abort", "SIGABRT", True),
        ("kill", "SIGKILL", False),
        ("exit", "status 7", False),
    ],
)
def test_crash_is_one_event_with_its_cause_its_requests_and_its_stack(
    serve_stuck, journal, interface, how, ending, has_stack
):
    server = serve_stuck(interface, code=CRASH)
    server.get("/pid")
    bystander = server.begin("/waiting?name=secret", "POST")
    worker = journal.wait("stuck")

    assert server.get(f"/crash?how={how}").status_code == 502

    assert read_reply(bystander)[0] == 502
    event = wait_for_event(server, ending)
    assert f"worker {worker} " in event
    assert re.findall(r"\w+ /\w+(?= \()", event) == ["POST /waiting", "GET /crash"]
    if has_stack:
        assert_shows(event.partition("Another thread")[0], "crash")
    else:
        assert "File" not in event
    assert server.get("/pid").text != worker
    assert server.stop() == 0
    assert len(log_events(server, ending)) == 1
    assert not re.search("secret|Fatal Python error|Extension modules", server.log())


def test_stack_that_was_asked_for_earlier_is_not_shown_as_the_crashs(serve_stuck, journal):
    server = serve_stuck("wsgi", "--slow-request", "200ms")
    server.begin("/hog")
    server.wait_for_log("GET /hog is slow")

    kill(journal.wait("stuck"))

    assert "File" not in wait_for_event(server, "SIGKILL")


@pytest.mark.parametrize("preload", ["--preload", "--no-preload"])
def test_segfault_during_the_import_shows_its_stack(launch, write_app, preload):
    app = write_app("wsgi", CRASH + "crash('segfault')")
    server = launch(app, "--bind", "127.0.0.1:0", "--workers", 2, preload)

    assert server.wait() == 3
    assert server.log().count("SIGSEGV") == server.log().count("in crash") == 1
    assert_shows(server.log(), "crash")
    assert server.pids() == []


def pauses(server, pattern):
    return [float(seconds) for seconds in re.findall(pattern, server.log())]


def test_workers_that_keep_dying_are_restarted_ever_more_slowly(serve_each, tmp_path):
    server = serve_each(
        *("--workers", 1, "--preload"),
        code="""
        import threading, time

        def die_if_poisoned():
            time.sleep(0.2)
            while not os.path.exists("poison"):
                time.sleep(0.01)
            os._exit(1)

        os.register_at_fork(
            after_in_child=lambda: threading.Thread(target=die_if_poisoned, daemon=True).start()
        )
        """,
    )

    (tmp_path / "poison").touch()
    server.wait_for_log("keep dying", 3)
    (tmp_path / "poison").unlink()

    first, second, third = pauses(server, r"in ([\d.]+)s, as workers keep dying")[:3]
    assert 0 < first < second < third
    assert server.get("/pid").status_code == 200
    assert server.stop() == 0


def test_front_that_keeps_dying_is_restarted_ever_more_slowly(serve_wsgi):
    server = serve_wsgi("--workers", 1)
    killed = set()

    def new_fronts():
        return set(server.pids("forebay-front")) - killed

    while server.log().count("keeps dying") < 3:
        assert len(killed) < 20, server.log()
        [front] = eventually(new_fronts, server.log)
        kill(front)
        killed.add(front)
        eventually(new_fronts, server.log)

    first, second, third = pauses(server, r"keeps dying.* in ([\d.]+)s")[:3]
    assert 0 < first < second < third
    assert server.get("/pid").status_code == 200
    eventually(lambda: len(server.pids("forebay-worker")) == 1, server.log)
    assert server.stop() == 0
