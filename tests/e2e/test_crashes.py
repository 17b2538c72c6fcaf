"""The death of a worker, the template or the front."""

import os
import signal
from http.client import IncompleteRead

import pytest

from tests.e2e.clients import ONE_THREAD, burst, read_head, read_reply, read_until_closed
from tests.server import eventually, is_alive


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
