"""Parked requests through crashes, reloads, freezes and stops."""

import resource
import time

from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.clients import read_head, read_reply, suspended
from tests.e2e.helpers.parking import (
    DONE,
    NEVER,
    NOT_YET,
    one_interface,
    park,
    poll_numbers,
    wait_for_more,
    wait_for_requests,
)
from tests.e2e.helpers.releases import kill, reload, wait_until_gone
from tests.server import eventually

JOBS = range(5)


def park_several(server, script):
    script.set("/result", NOT_YET)
    for job in JOBS:
        script.set(f"/order?{job}", park(f"/result?{job}"))
    connections = [server.begin(f"/order?{job}", "POST") for job in JOBS]
    for job in JOBS:
        wait_for_requests(script, f"/result?{job}")
    return connections


def assert_each_gets_its_own(script, connections):
    for job in JOBS:
        script.set(f"/result?{job}", Reply(200, f"result {job}"))
    assert list(map(read_reply, connections)) == [(200, b"result %d" % job) for job in JOBS]
    assert len(script.seen("/order")) == len(JOBS)


def pollers(script):
    return {poll.pid for poll in script.seen("/result")}


def test_parked_requests_outlive_a_reload_and_a_killed_worker(serve_script, script):
    server = serve_script()
    connections = park_several(server, script)
    old = server.pids("forebay-worker")

    reload(server)
    wait_until_gone(server, old)
    eventually(lambda: len(pollers(script)) == 2, server.log)
    kill(server, server.pids("forebay-worker"))

    assert_each_gets_its_own(script, connections)
    assert len(pollers(script)) == 3


def test_parked_requests_outlive_recycling(serve_script, script):
    server = serve_script("--max-requests", 20)
    connections = park_several(server, script)

    wait_until_gone(server, [script.seen("/order")[0].pid])

    assert_each_gets_its_own(script, connections)


def test_poll_that_crashes_its_worker_is_tried_again(serve_script, script):
    script.set("/order", park())
    script.set("/result", Reply(fault="crash"), DONE)

    assert serve_script().get("/order").text == "done"
    assert len(pollers(script)) == 2


@one_interface
def test_crash_does_not_use_up_a_wake(serve_script, script):
    script.set("/order", park(every=NEVER, timeout=NEVER, wake="/result"))
    script.set("/result", Reply(fault="crash"), DONE)

    assert serve_script().get("/order").text == "done"


@one_interface
def test_poll_that_always_crashes_is_given_up(serve_script, script):
    server = serve_script()
    script.set("/order", park())
    script.set("/result", Reply(fault="crash"))

    assert server.get("/order").status_code == 502
    assert len(pollers(script)) == 5
    server.wait_for_log("5 workers in a row died while running its poll")


@one_interface
def test_parked_requests_leave_descriptors_for_others(serve_script, script):
    server = serve_script(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    script.set("/order", park(every=NEVER))
    script.set("/page", DONE)

    for _ in range(175):
        server.begin("/order")

    server.wait_for_log("as many are parked as --max-parked or ulimit -n allows")
    assert server.get("/page").text == "done"


def test_poll_that_is_refused_is_tried_again(serve_script, script, journal):
    server = serve_script("--max-concurrency", 1, "--queue-timeout", 1)
    script.set("/order", park())
    script.set("/result", NOT_YET)
    connection = server.begin("/order")
    wait_for_requests(script, "/result")

    def has_a_poll_been_refused():
        numbers = poll_numbers(script.seen("/result"))
        return numbers[-1] > len(numbers)

    for attempt in range(10):
        script.set("/block", Reply(after=f"release-{attempt}"))
        server.begin("/block")
        wait_for_requests(script, "/block", attempt + 1)
        # A poll is most likely in the queue by now, and so is refused before this is.
        assert server.get("/other").status_code == 503
        journal.add(f"release-{attempt}")
        wait_for_more(script, "/result")
        if has_a_poll_been_refused():
            break
    script.set("/result", DONE)

    assert read_reply(connection) == (200, b"done")
    assert has_a_poll_been_refused()


@one_interface
def test_freeze_does_not_count_towards_the_deadline(serve_script, script):
    server = serve_script()
    processes = server.pids()
    script.set("/order", park(timeout=3))
    script.set("/result", NOT_YET)
    connection = server.begin("/order")
    wait_for_requests(script, "/result")

    with suspended(*processes):
        time.sleep(3.2)  # The freeze itself, longer than the timeout.
    wait_for_more(script, "/result", 2)
    script.set("/result", DONE)

    assert read_reply(connection) == (200, b"done")


def test_polling_goes_on_during_a_stop(serve_script, script):
    server = serve_script("--graceful-timeout", 100)
    connections = park_several(server, script)

    server.process.terminate()
    server.wait_for_log("stopping")
    wait_for_more(script, "/result", 20)

    assert_each_gets_its_own(script, connections)
    assert server.wait() == 0


def test_those_left_at_the_deadline_get_503_and_workers_exit_in_order(
    serve_script, script, journal, interface
):
    code = "import atexit; atexit.register(journal.add, 'exited')"
    server = serve_script("--graceful-timeout", 0.5, "--no-preload", code=code)
    connections = park_several(server, script)

    assert server.stop() == 0

    for connection in connections:
        with read_head(connection) as reply:
            assert (reply.status, "Retry-After" in reply.headers) == (503, True)
    last = ["shutdown", "exited"] if interface == "asgi" else ["exited"]
    assert journal.lines()[-len(last) :] == last
