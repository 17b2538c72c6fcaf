"""Which request runs where and when."""

import pytest

from tests.e2e.helpers.clients import ONE_THREAD, burst, head, read_reply

QUICK = [f"/work?name={number}" for number in range(16)]
STALL = "/work?name=slow&stall=1"


@pytest.mark.parametrize(
    ("interface", "workers", "threads"), [("wsgi", 1, 2), ("wsgi", 2, 1), ("asgi", 2, 1)]
)
def test_quick_requests_are_not_stuck_behind_a_slow_one(serve_each, journal, workers, threads):
    server = serve_each("--workers", workers, "--threads", threads)

    slow, *quick = burst(server, [STALL, *QUICK])

    assert {read_reply(connection)[0] for connection in quick} == {200}
    journal.add("release")
    assert read_reply(slow)[0] == 200
    assert sorted(journal.find("started")) == sorted(["slow", *map(str, range(16))])


def test_finished_replies_do_not_wait_for_the_next_request(serve_each, journal):
    server = serve_each(
        *ONE_THREAD,
        code="""
        finished = []

        @action
        def work(name=""):
            if len(finished) == 8:
                journal.add("finished", *finished)
                journal.wait("release")
            if name:
                finished.append(name)
        """,
    )

    connections = burst(server, QUICK)

    finished = [connections[int(name)] for name in journal.wait("finished").split()]
    assert [read_reply(connection)[0] for connection in finished] == [200] * 8


def test_threads_run_requests_side_by_side(serve_wsgi, journal):
    server = serve_wsgi("--workers", 2, "--threads", 3)

    connections = [server.begin("/hold") for _ in range(6)]
    journal.wait("held", 6)
    journal.add("release")

    assert len(set(journal.find("held"))) == 2
    assert {read_reply(connection) for connection in connections} == {(200, b"released")}


def test_one_event_loop_holds_hundreds_of_requests(serve_asgi):
    server = serve_asgi(
        "--workers",
        1,
        code="""
        import asyncio

        barrier, waiting = asyncio.Event(), []

        @route
        async def meet(scope, receive, send):
            waiting.append(None)
            if len(waiting) == 400:
                barrier.set()
            await barrier.wait()
            await reply(send, b"met")
        """,
    )

    connections = [server.begin("/meet") for _ in range(400)]

    assert {read_reply(connection) for connection in connections} == {(200, b"met")}


def test_request_past_the_queue_timeout_gets_503_and_never_runs(serve_each, journal):
    server = serve_each(*ONE_THREAD, "--queue-timeout", "1s")
    slow = server.begin(STALL)
    journal.wait("stalled")

    refused = server.get("/work?name=late")
    journal.add("release")

    assert refused.status_code == 503
    assert "retry-after" in refused.headers
    assert read_reply(slow)[0] == 200
    assert server.get("/work?name=next").status_code == 200
    assert journal.find("started") == ["slow", "next"]
    server.wait_for_log("GET /work got 503: no worker took it within --queue-timeout")


def test_queued_request_whose_client_has_left_never_runs(serve_each, journal):
    server = serve_each(*ONE_THREAD, "--log-level", "debug")
    server.begin(STALL)
    journal.wait("stalled")

    server.begin("/work?name=departed").close()
    # For its first second in the queue, a FIN counts as a half-close.
    server.wait_for_log("has probably left")
    journal.add("release")

    assert server.get("/work?name=next").status_code == 200
    assert journal.find("started") == ["slow", "next"]


def test_close_runs_after_the_last_byte_and_keeps_its_thread(serve_wsgi, journal):
    server = serve_wsgi(
        *ONE_THREAD,
        "--queue-timeout",
        "1s",
        code="""
        class Body(list):
            def close(self):
                journal.wait("release")
                journal.add("closed")

        def app(environ, start_response):
            journal.add("started")
            start_response("200 OK", [])
            return Body([b"whole"])
        """,
    )

    assert server.get("/").text == "whole"
    assert server.get("/").status_code == 503
    journal.add("release")
    assert server.get("/").text == "whole"
    assert journal.lines()[:4] == ["started", "release", "closed", "started"]


def test_slow_uploader_holds_no_thread(serve_wsgi, journal):
    server = serve_wsgi(*ONE_THREAD)
    upload = server.connect(head("POST", "/digest", "Content-Length: 1", "Expect: 100-continue"))
    assert upload.recv(1000).startswith(b"HTTP/1.1 100")

    assert server.get("/pid").status_code == 200
    assert not journal.find("reading")
    upload.sendall(b"x")
    assert read_reply(upload)[0] == 200


def test_idle_connections_keep_no_python_object_alive(serve_each):
    server = serve_each(
        *ONE_THREAD,
        code="""
        import gc

        @action
        def objects():
            gc.collect()
            return sys.getallocatedblocks()
        """,
    )

    def count_objects_after_opening(connections):
        for _ in range(connections):
            read_reply(server.begin("/pid"))
        return server.get("/objects").json()

    before = count_objects_after_opening(50)

    assert count_objects_after_opening(400) - before < 200
