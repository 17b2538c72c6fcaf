"""`--traces`: what the spans say."""

import os
import re
import signal

import pytest
from websockets.sync.client import connect

from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.clients import ONE_THREAD, read_head, read_reply, read_until_closed, reset
from tests.e2e.helpers.collector import INTERNAL, SERVER, outcome
from tests.e2e.helpers.edge import ask
from tests.e2e.helpers.monitoring import ADMIN, wait_for_metrics
from tests.e2e.helpers.parking import DONE, NEVER, one_interface, park, wait_until_parked

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SOCKET = """
async def app(scope, receive, send):
    assert scope["type"] == "websocket"
    await receive()
    await send({"type": "websocket.accept"})
    await send({"type": "websocket.send", "text": dict(scope["headers"])[b"traceparent"].decode()})
    await receive()
"""


@pytest.fixture
def traced(serve_each, collector):
    def start(*arguments, code="", **variables):
        return serve_each("--traces", *arguments, code=code, env=collector.env | variables)

    return start


@pytest.fixture
def scripted(serve_script, collector):
    return lambda *arguments: serve_script("--traces", *arguments, env=collector.env)


def headers_seen(server, *headers):
    return ask(server, "/request", *headers).json()["headers"]


def test_a_request_has_a_server_span_with_the_queue_as_its_child(scripted, script, collector):
    script.set("/orders/17", Reply(201))
    server = scripted()
    headers = {"X-Forwarded-For": "203.0.113.9", "X-Forwarded-Proto": "https"}
    headers |= {"Host": "shop.test", "User-Agent": "tester", "Authorization": "hunter2"}

    server.request("POST", "/orders/17?token=hunter2&hunter2&page=", headers=headers)

    [span], [seen] = collector.wait_for("/orders/17"), script.seen()
    assert (span.name, span.raw.kind, span.parent) == ("POST /orders/{n}", SERVER, "")
    assert span.attributes.pop("network.peer.port") > 0
    assert span.attributes == {
        "http.request.method": "POST",
        "http.route": "/orders/{n}",
        "http.response.status_code": 201,
        "url.scheme": "https",
        "url.path": "/orders/17",
        "url.query": "token=REDACTED&REDACTED&page=REDACTED",
        "server.address": "shop.test",
        "server.port": 443,
        "client.address": "203.0.113.9",
        "network.peer.address": "127.0.0.1",
        "network.protocol.version": "1.1",
        "user_agent.original": "tester",
        "forebay.handler": "app",
        "forebay.worker.pid": seen.pid,
    }
    assert span.resource["service.name"] == "main"
    assert seen.headers["traceparent"] == f"00-{span.trace}-{span.id}-01"
    queue = collector.child_of(span, "queue")
    assert (queue.trace, queue.raw.kind) == (span.trace, INTERNAL)
    starts = span.raw.start_time_unix_nano, queue.raw.start_time_unix_nano
    assert starts[0] <= starts[1] <= queue.raw.end_time_unix_nano <= span.raw.end_time_unix_nano


@one_interface
def test_without_the_option_nothing_is_sent_or_changed(serve_each, collector):
    server = serve_each(env=collector.env)

    assert headers_seen(server, "traceparent: any")["traceparent"] == "any"
    assert "traceparent" not in headers_seen(server)
    assert (server.stop(), collector.tries) == (0, 0)


@one_interface
def test_a_trace_is_continued(traced, collector):
    states = ("tracestate: a=1", "tracestate: b=2")

    seen = headers_seen(traced(), f"traceparent: 00-{TRACE}-{PARENT}-01", *states)

    [span] = collector.wait_for("/request")
    assert (span.trace, span.parent, span.raw.trace_state) == (TRACE, PARENT, "a=1,b=2")
    assert (seen["traceparent"], seen["tracestate"]) == (f"00-{TRACE}-{span.id}-01", "a=1,b=2")


@one_interface
def test_a_malformed_parent_starts_a_new_trace(traced, collector):
    server, good = traced(), f"traceparent: 00-{TRACE}-{PARENT}-00"
    cases = [["traceparent: 00-1-2-00"], [good + "-more"], [good.upper()], [good, good]]

    seen = [headers_seen(server, *lines, "tracestate: a=1") for lines in cases]

    spans = collector.wait_for("/request", len(cases))
    assert [it["traceparent"] for it in seen] == [f"00-{it.trace}-{it.id}-01" for it in spans]
    assert len({TRACE, *(span.trace for span in spans)}) == len(cases) + 1
    assert not any(span.parent or span.raw.trace_state for span in spans)
    assert not any("tracestate" in it for it in seen)


@one_interface
@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        ("", ["01", "00", "01", "01"]),
        ("always_on", ["01", "01", "01", "01"]),
        ("parentbased_always_off", ["01", "00", "01", "00"]),
        ("traceidratio", ["01", "01", "00"]),
    ],
)
def test_the_sampler_decides_for_the_app_too(traced, collector, sampler, expected):
    server = traced(OTEL_TRACES_SAMPLER=sampler, OTEL_TRACES_SAMPLER_ARG="0.5")
    low, high = "1" * 32, "e" * 32
    parents = [f"00-{low}-{PARENT}-01", f"00-{low}-{PARENT}-00", f"00-{high}-{PARENT}-01", "none"]

    seen = [headers_seen(server, f"traceparent: {it}") for it in parents[: len(expected)]]
    server.stop()

    told = [it["traceparent"].split("-") for it in seen]
    assert [flags for *_, flags in told] == expected
    sent = [span.id for span in collector.spans("/request")]
    assert sent == [span for *_, span, flags in told if flags == "01"]


@one_interface
def test_clients_cannot_make_up_names(scripted, script, collector):
    script.set("/orders/1", Reply())
    server = scripted()

    for method, path in [("GET", "/orders/1"), ("GET", "/orders/2"), ("GET", "/wp-login")]:
        server.request(method, path)
    server.request("XKCD", "/nothing")

    [missing], [scan], [odd] = map(collector.wait_for, ["/orders/2", "/wp-login", "/nothing"])
    assert (missing.name, outcome(missing)) == ("GET /orders/{n}", (404, None, False))
    assert (scan.name, odd.name) == ("GET", "HTTP")
    assert "http.route" not in scan.attributes
    assert odd.attributes["http.request.method"] == "_OTHER"
    assert odd.attributes["http.request.method_original"] == "XKCD"


@one_interface
def test_a_clients_text_is_cut_and_made_valid(traced, collector):
    path = "/request?padding=" + "x" * 5000 + "&padding=1" * 1000

    traced().get(path, headers={"User-Agent": b"caf\xe9" + b"x" * 5000})

    [span] = collector.wait_for("/request")
    assert span.attributes["user_agent.original"] == "caf\ufffd" + "x" * 508
    assert 2000 < len(span.attributes["url.query"]) < 2100


@one_interface
def test_what_never_reaches_python_has_a_span_too(scripted, script, collector, write, tmp_path):
    (tmp_path / "public").mkdir()
    write("public/large.bin", "x" * 1_000_000)
    write("forebay.toml", '[[route]]\npath = "/private"\ndeny = "127.0.0.1"')
    script.set("/page", Reply(headers=[("Cache-Control", "max-age=600")]))
    server = scripted("--static", "/files=public", "--cache", "--health-path", "/healthz")

    for path in ("/healthz", "/files/large.bin", "/private", "/page", "/page"):
        server.get(path)
    server.stop()

    spans = [span for span in collector.spans() if span.name != "queue"]
    assert [(it.name, it.attributes["forebay.handler"], *outcome(it)) for it in spans] == [
        ("GET", "static", 200, None, False),
        ("GET", "front", 403, None, False),
        ("GET /page", "app", 200, None, False),
        ("GET", "cache", 200, None, False),
    ]
    assert "deny" in spans[1].attributes["forebay.refusal"]
    assert [span.parent for span in collector.spans() if span.name == "queue"] == [spans[2].id]


@one_interface
def test_a_request_that_times_out_in_the_queue_is_an_error(traced, collector, journal):
    server = traced(*ONE_THREAD, "--queue-timeout", "1s")
    server.begin("/hold")
    journal.wait("held")

    assert server.get("/pid").status_code == 503

    [span] = collector.wait_for("/pid")
    assert outcome(span) == (503, "queue_timeout", False)
    assert "--queue-timeout" in span.raw.status.message
    queue = collector.child_of(span, "queue").raw
    assert queue.end_time_unix_nano > queue.start_time_unix_nano


@one_interface
def test_a_client_that_leaves_is_no_error(traced, collector, journal):
    server = traced(*ONE_THREAD, *ADMIN)
    stream = server.begin("/halves")
    read_head(stream).close()
    queued = server.begin("/pid")
    wait_for_metrics(server, {"requests_queued": 1})

    reset(queued)
    reset(stream)

    [early], [late] = collector.wait_for("/pid"), collector.wait_for("/halves")
    assert (outcome(early), outcome(late)) == ((None, None, True), (200, None, True))
    assert collector.child_of(early, "queue").trace == early.trace


def test_a_stream_lasts_until_its_end(traced, collector, journal):
    server = traced()
    reply = read_head(server.begin("/halves"))
    journal.wait("held")
    ask(server, "/absent", "Host: twice")
    [between] = collector.wait_for("/absent")

    journal.add("release")

    assert reply.read() == b"firstsecond"
    [span] = collector.wait_for("/halves")
    assert outcome(span) == (200, None, False)
    assert span.raw.end_time_unix_nano > between.raw.end_time_unix_nano


@one_interface
def test_a_failure_is_an_error_even_after_the_head(scripted, script, collector):
    script.set("/fails", Reply(fault="raise"))
    script.set("/breaks", Reply(body="half", pause="never"))
    server = scripted()
    assert server.get("/fails").status_code == 500
    stream = server.begin("/breaks")
    read_head(stream).close()

    os.kill(script.seen("/breaks")[0].pid, signal.SIGKILL)
    read_until_closed(stream)

    [failed], [broken] = collector.wait_for("/fails"), collector.wait_for("/breaks")
    assert (outcome(failed), outcome(broken)) == ((500, "500", False), (200, "cut_off", False))
    assert broken.raw.status.message == "its worker was lost"


@one_interface
def test_a_parked_request_has_one_span_which_its_polls_continue(scripted, script, collector):
    script.set("/job", park())
    script.set("/result", Reply(202), DONE)
    script.set("/endless", park("/later", every=NEVER))
    server = scripted()

    assert read_reply(server.begin("/job")) == (200, b"done")
    waiting = server.begin("/endless")
    wait_until_parked(server)
    reset(waiting)

    [job], [left] = collector.wait_for("/job"), collector.wait_for("/endless")
    assert (job.name, outcome(job)) == ("GET /job", (200, None, False))
    assert outcome(left) == (None, None, True)
    parents = [poll.headers["traceparent"] for poll in script.seen("/result")]
    assert parents == [f"00-{job.trace}-{job.id}-01"] * 2
    assert not collector.spans("/result")


def test_a_websockets_span_ends_when_it_opens(serve_asgi, collector):
    server = serve_asgi("--traces", code=SOCKET, env=collector.env)

    with connect(re.sub("^http", "ws", server.url) + "/chat", proxy=None) as socket:
        [span] = collector.wait_for("/chat")
        assert socket.recv() == f"00-{span.trace}-{span.id}-01"

    assert (span.name, outcome(span)) == ("GET /chat", (101, None, False))
