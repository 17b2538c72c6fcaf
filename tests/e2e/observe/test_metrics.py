"""What `/metrics` counts."""

import os
import signal

import pytest

from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.clients import ONE_THREAD, head, read_head, read_reply
from tests.e2e.helpers.monitoring import ADMIN, metrics, replies, status, wait_for_metrics
from tests.e2e.helpers.parking import DONE, NOT_YET, one_interface, park

ECHO_STATUS = """
def app(environ, start_response):
    start_response(f"{environ['QUERY_STRING'] or 200} Whatever", [])
    return []
"""


def exits(reason):
    return f'worker_exits_total{{reason="{reason}"}}'


def shed(reason):
    return f'requests_shed_total{{reason="{reason}"}}'


def counted(server):
    return {
        name: value for name, value in metrics(server).items() if name.startswith("requests_total")
    }


def test_replies_are_counted_by_route_and_status(serve_script, script, write):
    for path, reply in {
        "/orders/1": Reply(),
        "/orders/2": Reply(),
        "/bad": Reply(fault="raise"),
    }.items():
        script.set(path, reply)
    server = serve_script(*ADMIN, "--static", f"/robots.txt={write('robots.txt', 'hello')}")

    for path in ("/orders/1", "/orders/2?page=3", "/orders/3", "/bad", "/missing", "/robots.txt"):
        server.get(path)

    wait_for_metrics(
        server, {"request_duration_seconds_count": 6, "queue_duration_seconds_count": 5}
    )
    assert counted(server) == {
        replies("GET /orders/{n}"): 2,
        replies("GET /orders/{n}", 404): 1,
        replies("GET /bad", 500): 1,
        replies("other", 404): 1,
        replies("static"): 1,
    }


def test_gauges_follow_requests_through_the_queue(serve_each, journal):
    server = serve_each(*ADMIN, "--workers", 1, "--max-concurrency", 1)
    connections = [server.begin("/hold") for _ in range(3)]

    busy = {
        "requests_running": 1,
        "requests_queued": 2,
        "connections": 3,
        "workers": 1,
        "threads": 1,
    }
    wait_for_metrics(server, busy)
    journal.add("release")

    assert [read_reply(connection)[0] for connection in connections] == [200] * 3
    wait_for_metrics(server, {"requests_running": 0, "requests_queued": 0, replies("GET /hold"): 3})
    assert metrics(server)["memory_bytes"] > 2**20


def test_shed_and_abandoned_requests_are_counted_with_their_wait(serve_wsgi, journal):
    server = serve_wsgi(*ADMIN, *ONE_THREAD, "--queue-timeout", "2s")
    server.get("/pid")
    server.begin("/hold")
    journal.wait("held")

    server.begin("/pid").close()
    assert server.get("/pid").status_code == 503

    expected = [
        shed("queue_timeout"),
        shed("client_left"),
        replies("GET /pid", 503),
        replies("GET /pid", 499),
    ]
    wait_for_metrics(server, dict.fromkeys(expected, 1))
    assert metrics(server)["queue_duration_seconds_sum"] >= 2


@one_interface
def test_parked_request_counts_once_however_often_it_is_polled(serve_script, script):
    script.set("/start", park())
    script.set("/result", NOT_YET)
    server = serve_script(*ADMIN)
    connection = server.begin("/start")

    wait_for_metrics(server, {"requests_parked": 1})
    script.set("/result", DONE)

    assert read_reply(connection) == (200, b"done")
    wait_for_metrics(server, {"requests_parked": 0, "request_duration_seconds_count": 1})
    assert counted(server) == {replies("GET /start"): 1}


def test_event_stream_counts_at_its_head(serve_script, script):
    script.set(
        "/events",
        Reply(body="data: 1\n\n", headers=[("Content-Type", "text/event-stream")], pause="never"),
    )
    server = serve_script(*ADMIN)

    assert read_head(server.begin("/events")).status == 200

    wait_for_metrics(server, {replies("GET /events"): 1, "requests_running": 1})


@pytest.mark.parametrize("code", [200, 404])
@pytest.mark.slow
def test_endless_distinct_urls_make_a_bounded_number_of_series(serve_wsgi, code):
    server = serve_wsgi(*ADMIN, code=ECHO_STATUS)
    connection = server.connect()

    for number in range(3000):
        connection.sendall(head(f"M{number % 400}", f"/p{number}/q{number % 7}?{code}"))
        assert read_reply(connection)[0] == code

    wait_for_metrics(server, {"request_duration_seconds_count": 3000})
    assert sum(counted(server).values()) == 3000
    assert len(counted(server)) <= (257 if code == 200 else 1)
    assert len(status(server)["routes"]) <= 258


def test_junk_and_secrets_earn_no_label(serve_wsgi):
    server = serve_wsgi(*ADMIN, code=ECHO_STATUS)
    connection = server.connect()
    paths = ["/reset/c3k9x2-abcdefTOKEN", "/x;jsessionid=SECRET", "/u/bob@example.com", "/no?405"]
    requests = [(f"M{number}", "/") for number in range(300)] + [("GET", path) for path in paths]

    for method, path in [*requests, ("GET", "/checkout")]:
        connection.sendall(head(method, path))
        read_reply(connection)

    wait_for_metrics(server, {"request_duration_seconds_count": 305})
    named = ("GET /reset/{name}", "GET /x", "GET /u/{name}", "GET /checkout")
    rest = {replies("OTHER /"): 300, replies("other", 405): 1}
    assert counted(server) == dict.fromkeys(map(replies, named), 1) | rest


def test_path_stays_text_in_a_label(serve_wsgi):
    server = serve_wsgi(*ADMIN, code=ECHO_STATUS)

    assert read_reply(server.begin('/a"}\\%0Aforebay_workers'))[0] == 200

    wait_for_metrics(server, {replies('GET /a\\"}\\\\%0Aforebay_workers'): 1})


def test_exits_and_reloads_are_counted_by_cause(serve_wsgi, write):
    server = serve_wsgi(*ADMIN, "--workers", 1, "--timeout", "2s", "--max-requests", 5)

    os.kill(server.get("/pid").json(), signal.SIGKILL)
    wait_for_metrics(server, {exits("crash"): 1})
    assert server.command("reload").returncode == 0
    wait_for_metrics(server, {exits("reload"): 1})
    for _ in range(5):
        server.get("/pid")
    wait_for_metrics(server, {exits("recycle"): 1})
    assert server.get("/hold").status_code == 504
    write("main.py", "import missing_module")
    assert server.command("reload").returncode == 3

    expected = {exits(reason): 1 for reason in ("crash", "reload", "recycle", "timeout")}
    reloads = {f'reloads_total{{result="{result}"}}': 1 for result in ("success", "failure")}
    wait_for_metrics(server, expected | reloads | {exits("retire"): 0})
