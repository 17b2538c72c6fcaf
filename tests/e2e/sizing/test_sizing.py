"""The number of workers and threads follows the load, within the limits that the user sets."""

import os
import resource
import signal

import pytest

from tests.e2e.helpers.clients import read_reply, wait_for_the_front
from tests.server import eventually

SPIN = """
import threading

@action
def spin():
    journal.add("spinning", os.getpid())
    while not journal.find("release"):
        sum(range(500_000))
    return os.getpid()

@action
def compute():
    return sum(range(2_000_000))

@action
def where():
    journal.add("held", os.getpid(), threading.current_thread() is threading.main_thread())
    journal.wait("release")
"""


def finish(journal, connections):
    journal.add("release")
    return {read_reply(connection)[0] for connection in connections}


def test_one_client_at_a_time_never_needs_a_second_worker(serve_each):
    server = serve_each("--cpu-limit", 4, code=SPIN)

    assert {server.get("/compute").status_code for _ in range(20)} == {200}

    assert len(server.pids("forebay-worker")) == 1


def test_requests_that_wait_all_get_in(serve_each, journal):
    server = serve_each(
        code="""
        import asyncio, time

        @action
        def sleep():
            journal.add("held")
            time.sleep(60)

        if "route" in globals():
            @route
            async def sleep(scope, receive, send):
                journal.add("held")
                await asyncio.sleep(60)
        """
    )

    for _ in range(300):
        server.begin("/sleep")

    journal.wait("held", 300)
    assert server.get("/pid").status_code == 200


@pytest.mark.linux("on busy cores, only the wait for a core shows that a request computes")
def test_computing_requests_get_a_worker_each_up_to_the_budget(serve_each, journal):
    server = serve_each("--cpu-limit", 2, code=SPIN)

    connections = [server.begin("/spin") for _ in range(6)]

    eventually(lambda: len(set(journal.find("spinning"))) == 2, server.log)
    server.wait_for_log("workers 1 -> 2: interpreter full")
    assert finish(journal, connections) == {200}


def test_a_light_route_gets_a_worker_that_heavy_ones_leave_alone(serve_each, journal):
    server = serve_each("--cpu-limit", 1, code=SPIN)
    # Once it is known, it is sent straight to the interpreter that is about to be hogged.
    assert server.get("/pid").status_code == 200
    connections = [server.begin("/spin")]
    busy = int(journal.wait("spinning"))

    eventually(lambda: server.get("/pid").json() != busy, server.log)

    server.wait_for_log("short requests are held up by long ones")
    assert finish(journal, connections) == {200}


def test_a_long_computation_does_not_shut_out_others_on_its_route(serve_wsgi, journal):
    server = serve_wsgi("--workers", 1, "--threads", "auto", code=SPIN)

    connections = [server.begin("/spin") for _ in range(2)]

    journal.wait("spinning", 2)
    assert finish(journal, connections) == {200}


def test_one_thread_means_one_request_to_a_process_on_its_main_thread(serve_wsgi, journal):
    server = serve_wsgi("--threads", 1, "--cpu-limit", 2, code=SPIN)

    connections = [server.begin("/where") for _ in range(4)]

    journal.wait("held", 4)
    pids, on_main = zip(*map(str.split, journal.find("held")), strict=True)
    assert (len(set(pids)), set(on_main)) == (4, {"True"})
    assert finish(journal, connections) == {200}


@pytest.mark.parametrize(
    ("arguments", "env"), [(["--workers", "1-2"], {}), ([], {"WEB_CONCURRENCY": "2"})]
)
def test_workers_stop_at_their_ceiling(serve_wsgi, journal, arguments, env):
    limits = ("--threads", 1, "--cpu-limit", 8, "--queue-timeout", "2s")
    server = serve_wsgi(*limits, *arguments, env=env)
    connections = [server.begin("/hold") for _ in range(2)]
    journal.wait("held", 2)

    refused = server.get("/hold")

    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert len(server.pids("forebay-worker")) == 2
    assert finish(journal, connections) == {200}


def test_max_concurrency_holds_over_all_workers(serve_each, journal):
    server = serve_each("--workers", "2-4", "--max-concurrency", 5, "--queue-timeout", "2s")
    connections = [server.begin("/hold") for _ in range(5)]
    journal.wait("held", 5)

    assert server.get("/pid").status_code == 503
    assert finish(journal, connections) == {200}
    assert server.get("/pid").status_code == 200


def test_newest_go_first_once_clients_are_seen_leaving(serve_wsgi, journal):
    server = serve_wsgi("--workers", 1, "--queue-timeout", "60s", "--log-level", "debug")
    blocker = server.begin("/work?stall=1")
    journal.wait("stalled")
    oldest = server.begin("/work?name=oldest")
    for _ in range(8):
        server.begin("/work?name=left").close()
    server.wait_for_log("GET /work is overloaded, so its newest requests go first")
    server.wait_for_log("has probably left", 8)
    newest = server.begin("/work?name=newest")
    wait_for_the_front(server)

    assert finish(journal, [blocker, oldest, newest]) == {200}
    assert journal.find("started") == ["newest", "oldest"]


def test_too_few_descriptors_for_the_threads_slows_the_server_and_says_why(serve_wsgi):
    server = serve_wsgi(
        "--workers",
        2,
        "--threads",
        200,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )

    server.wait_for_log("raise the limit with ulimit -n")

    assert {server.get("/pid").status_code for _ in range(5)} == {200}
    assert server.stop() == 0
    assert "replacing it" not in server.log()


def test_a_child_from_the_import_does_not_hold_up_a_stop_after_a_crash(serve_wsgi):
    server = serve_wsgi(
        "--graceful-timeout",
        "60s",
        code="""
        import multiprocessing, time
        multiprocessing.get_context("fork").Process(
            target=time.sleep, args=[100], daemon=True
        ).start()

        @action
        def crash():
            os._exit(9)
        """,
    )
    assert server.get("/crash").status_code == 502
    assert server.get("/pid").status_code == 200

    assert server.stop() == 0
    server.signal_group(signal.SIGKILL)


LARGE = """
ballast = b"x" * (120 << 20)
kept = []

@action
def grow():
    kept.append(b"x" * (10 << 20))
    return os.getpid()
"""


def test_no_worker_is_added_that_would_not_fit(serve_each, journal):
    server = serve_each("-w", "auto", "--memory-limit", "280M", "--cpu-limit", 4, code=SPIN + LARGE)

    connections = [server.begin("/spin") for _ in range(4)]

    server.wait_for_log("workers stay at 1")
    assert len(server.pids("forebay-worker")) == 1
    assert finish(journal, connections) == {200}


@pytest.mark.parametrize("preload", ["--preload", "--no-preload"])
def test_a_worker_that_fills_the_memory_is_replaced_without_loss(serve_each, preload):
    server = serve_each("--memory-limit", "280M", "--workers", 1, preload, code=LARGE)
    first = server.get("/pid").json()
    for _ in range(16):
        assert server.get("/grow").status_code == 200

    eventually(lambda: server.get("/pid").json() != first, server.log)

    server.wait_for_log("replacing a worker that has grown to")
    eventually(lambda: first not in server.pids())
    assert " error: " not in server.log()


def test_an_app_that_blocks_its_loop_gets_more_workers_than_cores(serve_asgi, journal):
    server = serve_asgi("--cpu-limit", 1, code=SPIN)

    connections = [server.begin("/where") for _ in range(4)]

    journal.wait("held", 4)
    server.wait_for_log("the app blocks its event loop")
    assert finish(journal, connections) == {200}


def test_fastapi_def_routes_are_not_held_to_anyios_forty_threads(serve_asgi, journal):
    server = serve_asgi(
        "--workers",
        "1-1",
        code="""
        import fastapi, time
        app = fastapi.FastAPI()

        @app.get("/sleep")
        def sleep():
            journal.add("held")
            time.sleep(60)
        """,
    )

    for _ in range(60):
        server.begin("/sleep")

    journal.wait("held", 60)


def test_event_streams_leave_threads_for_other_routes(serve_wsgi, journal):
    server = serve_wsgi(
        "--workers",
        1,
        "--threads",
        "1-40",
        code="""
        from tests.e2e.apps.wsgi import ROUTES

        def events(environ, start_response):
            start_response("200 OK", [("Content-Type", "text/event-stream")])
            yield b"data: first\\n\\n"
            journal.add("held")
            journal.wait("release")

        ROUTES["events"] = events
        """,
    )
    for _ in range(50):
        server.begin("/events")
    server.wait_for_log("requests are waiting for a thread, with 36 in use")

    assert server.get("/pid").status_code == 200


def test_passing_errors_do_not_shut_a_route_of_long_polls(serve_wsgi, journal):
    server = serve_wsgi(
        code="""
        @action
        def poll(mode=""):
            if mode == "fail":
                raise ValueError
            if mode == "wait":
                journal.add("held")
                journal.wait("release")
        """
    )
    polls = [server.begin("/poll?mode=wait") for _ in range(10)]
    journal.wait("held", 10)

    assert {server.get("/poll?mode=fail").status_code for _ in range(50)} == {500}
    assert server.get("/poll").status_code == 200
    assert "limited to" not in server.log()
    assert finish(journal, polls) == {200}


def test_a_stop_that_loses_its_last_worker_refuses_what_waits(serve_wsgi, journal):
    server = serve_wsgi("--workers", 1, "--graceful-timeout", "60s")
    running = server.begin("/hold")
    worker = int(journal.wait("held"))
    queued = server.begin("/pid")
    wait_for_the_front(server)
    server.process.terminate()
    server.wait_for_log("stopping on SIGTERM")

    os.kill(worker, signal.SIGKILL)

    assert [read_reply(running)[0], read_reply(queued)[0], server.wait()] == [502, 503, 0]
