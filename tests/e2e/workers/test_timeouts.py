"""`--timeout`: the client's 504, and the end of the worker."""

import signal
import time

import pytest

from tests.e2e.helpers.clients import (
    digest,
    head,
    read_head,
    read_reply,
    suspended,
    wait_for_the_front,
)
from tests.e2e.helpers.stuck import PATIENT, assert_shows, log_events, unstick, wait_for_event
from tests.server import eventually, is_alive

TIMEOUT = ("--timeout", "1s")

# Every import but the first waits for "proceed", and fails until "mended" if there is "broken".
GATED_IMPORT = """
journal.add("importing", os.getpid())
if len(journal.find("importing")) > 1:
    journal.wait("proceed")
    assert journal.find("mended") or not journal.find("broken")
"""


def time_out(server, journal, path="/waiting"):
    """Return the pid of the worker in which a request has just timed out."""
    assert server.get(path).status_code == 504
    return int(journal.wait("stuck"))


def wait_for_exit(server, worker):
    eventually(lambda: not is_alive(worker), server.log)


def wait_for_replacement(server, worker):
    eventually(lambda: server.get("/pid").text != str(worker), server.log)


def exit_steps(journal, worker):
    steps = (line.split() for line in journal.lines())
    return [
        step[0]
        for step in steps
        if step[0] in ("shutdown", "hook", "atexit") and step[1] == str(worker)
    ]


def test_client_gets_504_the_log_gets_the_stack_and_the_worker_is_replaced(
    serve_stuck, journal, way
):
    server = serve_stuck(way.interface, *way.flags, *TIMEOUT, *PATIENT)
    connection = server.begin(f"{way.path}?name=secret")
    worker = int(journal.wait("stuck"))

    status, body = read_reply(connection)
    connection.sendall(head("GET", "/pid"))

    assert (status, read_reply(connection)[0]) == (504, 200)
    assert b"main.py" not in body
    event = wait_for_event(server, f"GET {way.path} has timed out")
    assert f"worker {worker}" in event
    assert_shows(event, way.route)
    wait_for_exit(server, worker)
    assert server.get("/pid").json() != worker
    assert len(journal.find("stuck")) == 1
    assert "secret" not in server.log()

    steps = exit_steps(journal, worker)
    if way.route == "hog":
        assert steps == []
        assert log_events(server, f"killing process {worker}")
    elif way.interface == "asgi" and way.route == "waiting":
        assert steps == ["shutdown", "hook", "atexit"]
    else:
        assert steps == ["hook", "atexit"]


@pytest.mark.parametrize("has_left", [False, True], ids=["stays", "leaves"])
def test_coroutine_is_cancelled_alone(serve_stuck, journal, has_left):
    code = """
        @route
        async def polite(scope, receive, send):
            try:
                journal.add("stuck", os.getpid())
                await asyncio.Event().wait()
            finally:
                journal.add("cancelled")
    """
    server = serve_stuck("asgi", *TIMEOUT, *PATIENT, code=code)
    with read_head(server.begin("/halves")) as neighbour:
        for count in range(1, 6):
            connection = server.begin("/polite")
            worker = int(journal.wait("stuck", count))
            if has_left:
                connection.close()
            else:
                assert read_reply(connection)[0] == 504
            journal.wait("cancelled", count)

        assert server.get("/pid").json() == worker
        journal.add("release")
        assert neighbour.read() == b"firstsecond"
    assert server.pids("forebay-worker") == [worker]
    eventually(lambda: len(log_events(server, "GET /polite has timed out")) == 5, server.log)
    assert "Traceback" not in server.log()


def test_worker_serves_until_its_replacement_is_ready(serve_stuck, journal, interface):
    server = serve_stuck(interface, *TIMEOUT, "--no-preload", code=GATED_IMPORT)

    worker = time_out(server, journal)
    replacement = int(journal.wait("importing", 2))

    assert server.get("/pid").json() == worker
    journal.add("proceed")
    wait_for_exit(server, worker)
    assert server.get("/pid").json() == replacement


def test_worker_whose_replacement_cannot_start_keeps_serving(serve_stuck, journal, interface):
    server = serve_stuck(interface, *TIMEOUT, "--no-preload", code=GATED_IMPORT)
    journal.add("broken")
    journal.add("proceed")

    worker = time_out(server, journal)
    server.wait_for_log("a worker did not start", 2)

    assert server.get("/pid").json() == worker
    journal.add("mended")
    wait_for_exit(server, worker)
    assert server.get("/pid").status_code == 200


def test_reply_under_way_is_not_timed_out_and_finishes_in_the_old_worker(
    serve_stuck, journal, interface
):
    server = serve_stuck(interface, *TIMEOUT, *PATIENT)
    with read_head(server.begin("/halves")) as reply:
        worker = time_out(server, journal)
        wait_for_replacement(server, worker)
        assert exit_steps(journal, worker) == []

        journal.add("release")

        assert reply.read() == b"firstsecond"
    wait_for_exit(server, worker)
    assert exit_steps(journal, worker)[-2:] == ["hook", "atexit"]
    assert not log_events(server, "/halves")


def test_slow_upload_is_not_timed_out_and_finishes_in_the_old_worker(serve_stuck, journal):
    server = serve_stuck("asgi", *TIMEOUT, *PATIENT)
    upload = server.connect(head("POST", "/digest", "Content-Length: 2") + b"a")
    journal.wait("reading")
    worker = time_out(server, journal)
    wait_for_replacement(server, worker)

    upload.sendall(b"b")

    assert read_reply(upload) == (200, digest(b"ab"))
    wait_for_exit(server, worker)


def test_request_queued_behind_the_only_thread_goes_to_the_replacement(serve_stuck, journal):
    server = serve_stuck("wsgi", "--threads", 1, *TIMEOUT)
    server.begin("/waiting")
    worker = int(journal.wait("stuck"))

    assert server.get("/pid").json() != worker


def test_many_timeouts_in_one_worker_each_get_504(serve_stuck, journal, interface):
    server = serve_stuck(interface, *TIMEOUT, *PATIENT)

    connections = [server.begin("/waiting") for _ in range(6)]

    assert [read_reply(connection)[0] for connection in connections] == [504] * 6
    for worker in set(journal.find("stuck")):
        wait_for_exit(server, worker)
    eventually(lambda: len(server.pids("forebay-worker")) == 1, server.log)


def test_request_whose_client_has_left_still_frees_its_thread(serve_stuck, journal):
    server = serve_stuck("wsgi", "--threads", 1, *TIMEOUT, *PATIENT)
    connection = server.begin("/waiting")
    worker = int(journal.wait("stuck"))

    connection.close()

    wait_for_exit(server, worker)
    assert server.get("/pid").status_code == 200


def test_stuck_pool_thread_does_not_keep_an_asgi_worker_from_exiting(serve_stuck, journal):
    server = serve_stuck(
        *("asgi", *TIMEOUT, *PATIENT),
        code="""
        import asyncio

        @route
        async def pooled(scope, receive, send):
            await asyncio.to_thread(blocking)
        """,
    )

    worker = time_out(server, journal, "/pooled")

    assert_shows(wait_for_event(server, "GET /pooled has timed out"), "blocking")
    wait_for_exit(server, worker)
    assert exit_steps(journal, worker) == ["shutdown", "hook", "atexit"]


def test_timed_out_request_does_not_hold_up_a_stop(serve_stuck, journal, way):
    flags = (*way.flags, *TIMEOUT, *PATIENT, "--no-preload")
    server = serve_stuck(way.interface, *flags, code=GATED_IMPORT)
    time_out(server, journal, way.path)

    assert server.stop() == 0
    assert server.pids() == []


def test_request_that_times_out_during_a_stop_ends_the_wait(serve_stuck, journal, interface):
    server = serve_stuck(interface, *TIMEOUT, *PATIENT)
    connection = server.begin("/waiting")
    journal.wait("stuck")

    server.process.terminate()

    assert read_reply(connection)[0] == 504
    assert server.wait() == 0


def test_freeze_makes_no_request_slow_or_timed_out(serve_stuck, journal, interface):
    server = serve_stuck(interface, "--timeout", "3s", "--slow-request", "3s")
    processes = server.pids()
    connection = server.begin("/waiting")
    journal.wait("stuck")

    with suspended(*processes):
        time.sleep(3.5)  # The freeze itself, longer than the limits.
    wait_for_the_front(server)
    server.command("requests")
    unstick(server, journal)

    assert read_reply(connection)[0] == 200
    assert server.pids() == processes
    assert not log_events(server, "/waiting")


@pytest.mark.parametrize("cause", ["timeout", "stop"])
def test_freeze_does_not_use_up_a_draining_workers_time(serve_stuck, journal, interface, cause):
    server = serve_stuck(interface, *TIMEOUT, "--graceful-timeout", "4s")
    with read_head(server.begin("/halves")) as reply:
        worker = int(journal.wait("held"))
        if cause == "timeout":
            wait_for_replacement(server, time_out(server, journal))
        else:
            server.process.terminate()
            server.wait_for_log("stopping on SIGTERM")

        with suspended(*server.pids()):
            time.sleep(4.5)  # The freeze itself, longer than the limit.
        # It passes through the supervisor and the front, so both have looked at their clocks.
        server.command("requests")
        journal.add("release")

        assert reply.read() == b"firstsecond"
    wait_for_exit(server, worker)
    assert exit_steps(journal, worker)[-2:] == ["hook", "atexit"]


BLOCKS_BEHIND_A_REPLY = """
import asyncio, threading

@route
async def spoil(scope, receive, send, how):
    asyncio.get_running_loop().call_soon(
        blocking if how == "loop" else threading.Thread(target=hog, daemon=True).start
    )
    await reply(send, b"null")
"""


@pytest.mark.parametrize(("how", "function"), [("loop", "blocking"), ("gil", "hog")])
def test_worker_that_is_stuck_outside_any_request_is_shown_and_replaced(
    serve_stuck, journal, how, function
):
    flags = (*TIMEOUT, "--slow-request", "300ms", "--graceful-timeout", "1s")
    server = serve_stuck("asgi", *flags, code=BLOCKS_BEHIND_A_REPLY)
    server.begin(f"/spoil?how={how}")
    worker = int(journal.wait("stuck"))

    assert server.get("/pid").json() != worker
    assert_shows(wait_for_event(server, f"worker {worker} has taken no request"), function)
    wait_for_exit(server, worker)


def test_stuck_worker_is_replaced_while_a_reload_hangs(serve_stuck, journal):
    server = serve_stuck("wsgi", "--threads", 1, "--preload", *TIMEOUT, code=GATED_IMPORT)
    server.process.send_signal(signal.SIGHUP)
    journal.wait("importing", 2)

    worker = time_out(server, journal)

    assert server.get("/pid").json() != worker


def test_exit_hook_of_a_stuck_worker_has_no_signal_blocked(serve_stuck, journal):
    code = """
        import signal

        def farewell():
            journal.add("blocked", len(signal.pthread_sigmask(signal.SIG_BLOCK, ())))
    """
    time_out(serve_stuck("wsgi", *TIMEOUT, code=code), journal)

    assert journal.wait("blocked") == "0"


RUNS_ONLY_ONCE = """
import fcntl

lock = open("lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
"""


def test_app_that_cannot_run_twice_recovers_from_a_timeout(serve_stuck, journal, interface):
    threads = ("--threads", 1) * (interface == "wsgi")
    server = serve_stuck(interface, *threads, "--no-preload", *TIMEOUT, code=RUNS_ONLY_ONCE)

    worker = time_out(server, journal, "/blocking")

    assert server.get("/pid").json() != worker


DJANGO = """
import sys, time
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import path

def view(request):
    open("stuck", "w").close()
    time.sleep(100)

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
urlpatterns = [path("", view)]
app = get_asgi_application()
"""


@pytest.mark.parametrize("has_left", [False, True])
def test_stack_shows_a_django_view_that_has_lost_its_client(serve, write, tmp_path, has_left):
    write("site_.py", DJANGO)
    server = serve("site_:app", *TIMEOUT)
    connection = server.begin("/")
    eventually((tmp_path / "stuck").exists)
    if has_left:
        connection.close()

    event = wait_for_event(server, "GET / has timed out")

    assert "time.sleep(100)" in event
