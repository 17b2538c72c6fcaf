"""Persistence, pipelining and the ways in which bytes can arrive."""

from harness import (
    HELLO,
    Connection,
    Probe,
    case,
    chunked,
    expect,
    expect_equal,
    expect_status,
    request,
    url,
)


def expect_bodies(connection: Connection, *bodies: bytes) -> None:
    """These responses in this order, unless one of them announces a close."""
    for body in bodies:
        response = connection.response()
        expect_equal("the next body to be", response.body, body)
        if response.announces_close:
            connection.expect_closed()
            return


@case("http", "RFC 9112 §9.3")
def keep_alive(probe: Probe) -> None:
    """A server that will not keep the connection has to say so."""
    connection = probe.connect()
    for _ in range(3):
        response = connection.ask(request("GET", "/hello"))
        expect_equal("body", response.body, HELLO)
        if response.announces_close:
            connection.expect_closed()
            return


@case("http", "RFC 9112 §9.6")
def nothing_is_served_after_connection_close(probe: Probe) -> None:
    connection = probe.begin(request("GET", "/hello", "Connection: close") + request("GET", "/"))
    expect_equal("body", connection.response().body, HELLO)
    connection.expect_closed()


@case("http", "RFC 9112 §9.3.2")
def pipelined_responses_keep_their_order(probe: Probe) -> None:
    slow = request("GET", url("/blocks", count=1, pause=0.1))
    connection = probe.begin(slow + request("GET", "/hello") + slow)
    expect_bodies(connection, bytes(64 * 1024), HELLO, bytes(64 * 1024))


@case("http", "RFC 9112 §9.3.2, §6.3")
def pipelined_requests_with_bodies(probe: Probe) -> None:
    bodies = b"one", b"", b"three\r\n\r\n"
    connection = probe.begin(b"".join(request("POST", "/echo", body=body) for body in bodies))
    expect_bodies(connection, *bodies)


@case("http", "promise: HTTP/1.0 is served without a Host; RFC 9112 §9.3")
def http10_needs_no_host_and_closes(probe: Probe) -> None:
    """RFC 9112 §3.3 would also allow a refusal."""
    connection = probe.begin(request("GET", "/hello", version="1.0", host=None))
    expect_equal("body", connection.response().body, HELLO)
    connection.expect_closed()


@case("http", "RFC 9112 §6.1")
def http10_is_never_sent_chunks(probe: Probe) -> None:
    target = url("/respond", chunk=["one", "two"])
    response = probe.ask(request("GET", target, "Connection: keep-alive", version="1.0"))
    expect(not response.values("transfer-encoding"), "no Transfer-Encoding", response)
    expect_equal("body", response.body, b"onetwo")


@case("http", "RFC 9112 §2.2")
def request_arrives_a_byte_at_a_time(probe: Probe) -> None:
    connection = probe.connect()
    connection.trickle(request("POST", "/echo", body=b"slowly"))
    expect_equal("body", connection.response().body, b"slowly")


@case("http", "RFC 9112 §7.1")
def chunks_arrive_a_byte_at_a_time(probe: Probe) -> None:
    connection = probe.begin(request("POST", "/echo", "Transfer-Encoding: chunked"))
    connection.trickle(chunked(b"seventeen letters", b"!", b""))
    response = connection.response()
    if response.status != 411:
        expect_equal("body", response.body, b"seventeen letters!")


@case("http", "promise: a client that has only stopped sending is still answered")
def half_closed_client_still_gets_its_response(probe: Probe) -> None:
    """RFC 9112 §9.6 points this way, but does not require it."""
    connection = probe.begin(request("GET", url("/sleep", seconds=0.1)))
    connection.half_close()
    expect_status(connection.response(), 200)


@case("http", "RFC 9112 §2.2")
def empty_line_before_request_is_ignored(probe: Probe) -> None:
    expect_status(probe.ask(b"\r\n" + request("GET", "/hello")), 200)
