"""`Forebay-Proxy`, with the test in the part of the upstream."""

import socket
from http.client import IncompleteRead

import pytest

from tests.e2e.helpers.clients import blocks, head, read_head, read_reply, read_until_closed
from tests.e2e.helpers.parking import NOT_YET, log_lines, one_interface, park, proxy, reserved
from tests.e2e.helpers.releases import in_background, kill, reload
from tests.e2e.helpers.upstream import read_request, response

CHUNKED = "Transfer-Encoding: chunked"
DONE = response("Content-Length: 4", "Connection: close", body=b"done")
KEPT_ALIVE = response("Content-Length: 4", body=b"done")
HALVES = {
    "sized": response("Content-Length: 11", body=b"first"),
    "chunked": response(CHUNKED, body=b"5\r\nfirst\r\n"),
}


@pytest.fixture
def serve_relay(serve_script, script, upstream):
    script.set("/order", proxy("poller/poll/17", body="unseen"))
    return lambda *arguments: serve_script("--upstream", f"poller={upstream.url}", *arguments)


def test_upstream_gets_a_get_with_no_cookies_or_credentials(serve_relay, script, upstream):
    server = serve_relay("--upstream", f"prefixed={upstream.url}/v1/")
    script.set("/order", proxy("prefixed/poll/17?a=%20b"))
    private = ["Cookie: a=1", "Authorization: Bearer b", "X-Api-Key: c", "Forebay-Poll: 1"]
    ids = []

    for own_id in (["X-Request-Id: mine"], [], []):
        request = head("POST", "/order", "Accept: text/csv", "Content-Length: 2", *private, *own_id)
        client = server.connect(request + b"hi")
        line, headers = read_request(connection := upstream.accept())
        connection.sendall(DONE)

        assert read_reply(client) == (200, b"done")
        assert line == "GET /v1/poll/17?a=%20b HTTP/1.1"
        assert sorted(name.lower() for name in headers) == ["accept", "host", "x-request-id"]
        assert (headers["Accept"], headers["Host"]) == ("text/csv", upstream.address)
        ids.append(headers["X-Request-Id"])

    assert (ids[0], len(set(ids))) == ("mine", 3)


def test_reply_is_relayed_without_hop_by_hop_or_reserved_headers(serve_relay, script, upstream):
    script.set("/order", proxy("poller/", headers=[("Set-Cookie", "a=1"), ("X-First", "1")]))
    dropped = ["Connection: X-Hop", "X-Hop: 1", "Keep-Alive: timeout=5", "Proxy-Authenticate: a"]
    dropped += ["Forebay-Park: /result", "Forebay-Proxy: poller/", "Forebay_Poll: 1"]
    kept = ["Set-Cookie: b=2", "X-Label: 1", "Content-Length: 6"]
    client = serve_relay().begin("/order")

    upstream.answer(response(*dropped, *kept, status="423 Locked", body=b"locked"))

    with read_head(client) as reply:
        assert (reply.status, reply.read(), reply.headers["X-Label"]) == (423, b"locked", "1")
        assert reply.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
        assert not any(line.partition(":")[0] in reply.headers for line in [*dropped, "X-First"])
    assert [seen.target for seen in script.seen()] == ["/order"]


def test_poll_may_hand_over_to_an_upstream(serve_relay, script, upstream):
    script.set("/order", park(headers=[("Set-Cookie", "a=1")]))
    script.set("/result", NOT_YET, proxy("poller/files/17", status=202))
    client = serve_relay().begin("/order")

    line, headers = read_request(connection := upstream.accept())
    connection.sendall(DONE)

    assert (line, reserved(headers)) == ("GET /files/17 HTTP/1.1", [])
    with read_head(client) as reply:
        assert (reply.read(), reply.headers["Set-Cookie"]) == (b"done", "a=1")


def test_body_is_streamed_through_a_reload_and_a_killed_worker(serve_relay, upstream):
    server, rest = serve_relay(), blocks(128)
    client = server.begin("/order")
    connection = upstream.answer(HALVES["chunked"])

    with read_head(client) as reply:
        assert reply.read(5) == b"first"
        kill(server, server.pids("forebay-worker"))
        reload(server)
        with in_background(connection.sendall, b"%x\r\n%b\r\n0\r\n\r\n" % (len(rest), rest)):
            assert reply.read() == rest


@one_interface
def test_connection_is_used_again_until_the_upstream_closes_it(serve_relay, upstream):
    client = serve_relay().begin("/order")
    connection = upstream.answer(KEPT_ALIVE)
    assert read_reply(client) == (200, b"done")

    client.sendall(head("GET", "/order"))
    read_request(connection)
    connection.sendall(KEPT_ALIVE)
    assert read_reply(client) == (200, b"done")
    assert not upstream.has_a_caller()

    # As when its keep-alive runs out just as a request is on the way.
    client.sendall(head("GET", "/order"))
    read_request(connection)
    connection.close()
    upstream.answer(KEPT_ALIVE)
    assert read_reply(client) == (200, b"done")


def test_head_gets_the_upstreams_headers_and_no_body(serve_relay, upstream):
    client = serve_relay().connect(head("HEAD", "/order", "Connection: close"))

    upstream.answer(response("Content-Length: 4", "Content-Length: 4, 4", body=b"done"))

    fields, _, body = read_until_closed(client).lower().partition(b"\r\n\r\n")
    assert (b"content-length: 4" in fields, body) == (True, b"")


def test_dead_or_garbled_upstream_gives_502(serve_relay, script, upstream):
    # Bound and not listening, so that nothing else can take the port.
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        server = serve_relay("--upstream", f"dead=http://127.0.0.1:{dead.getsockname()[1]}")
        script.set("/lost", proxy("dead/", headers=[("Set-Cookie", "a=1")]))
        reply = server.get("/lost")

    assert (reply.status_code, reply.headers["set-cookie"]) == (502, "a=1")
    [line] = log_lines(server, "GET /lost")
    assert "upstream dead" in line

    for garbled in (b"nonsense\r\n\r\n", response("Transfer-Encoding: gzip, chunked")):
        client = server.begin("/order")
        upstream.answer(garbled)
        assert read_reply(client)[0] == 502


@one_interface
def test_silent_upstream_gives_504_and_a_stalled_body_is_cut_off(serve_relay, upstream):
    server = serve_relay("--timeout", 1.5)
    workers = server.pids("forebay-worker")
    silent = server.begin("/order")
    connections = [upstream.answer(b"")]
    stalled = server.begin("/order")
    connections.append(upstream.answer(HALVES["chunked"]))

    assert read_reply(silent)[0] == 504
    with pytest.raises((IncompleteRead, ConnectionResetError)):
        read_reply(stalled)
    assert list(map(read_until_closed, connections)) == [b"", b""]
    assert server.pids("forebay-worker") == workers


@one_interface
def test_body_that_is_cut_off_never_looks_complete(serve_relay, upstream):
    server = serve_relay()

    for half in HALVES.values():
        for version in ("1.1", "1.0"):
            client = server.connect(f"GET /order HTTP/{version}\r\nHost: test\r\n\r\n".encode())
            connection = upstream.answer(half)
            with read_head(client) as reply:
                assert reply.read(5) == b"first"
                connection.close()
                with pytest.raises((IncompleteRead, ConnectionResetError)):
                    reply.read()

    assert log_lines(server, "cut off")


@pytest.mark.parametrize("sent", [b"", HALVES["chunked"]], ids=["waiting", "streaming"])
@one_interface
def test_upstream_connection_closes_when_the_client_leaves(serve_relay, upstream, sent):
    client = serve_relay("--io-timeout", 1).begin("/order")
    connection = upstream.answer(sent)
    if sent:
        with read_head(client) as reply:
            assert reply.read(5) == b"first"

    client.close()

    assert read_until_closed(connection) == b""


@one_interface
def test_relay_that_is_streaming_counts_towards_max_parked(serve_relay, script, upstream):
    server = serve_relay("--max-parked", 1)
    script.set("/wait", park("/result", timeout=0.05))
    script.set("/result", NOT_YET)
    client = server.begin("/order")
    upstream.answer(HALVES["chunked"])

    with read_head(client) as reply:
        assert reply.read(5) == b"first"
        assert server.get("/wait").status_code == 503


@one_interface
def test_request_that_waits_for_an_upstream_gets_503_at_a_stop(serve_relay, upstream):
    server = serve_relay("--graceful-timeout", 0.2)
    client = server.begin("/order")
    upstream.answer(b"")

    assert server.stop() == 0
    with read_head(client) as reply:
        assert (reply.status, "Retry-After" in reply.headers) == (503, True)


@pytest.mark.parametrize(
    "value",
    [
        "poller",
        "=http://localhost",
        "poller=localhost:1",
        "poller=ftp://localhost",
        "a/b=http://localhost",
    ],
)
def test_bad_upstream_option_is_a_usage_error(launch, value):
    server = launch("main:app", "--bind", "127.0.0.1:0", "--upstream", value)

    assert server.wait() == 2
    assert "--upstream" in server.log()
