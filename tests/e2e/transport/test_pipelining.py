"""A request that is sent behind another is held to the same rules as the first."""

import re

import pytest

from tests.e2e.helpers.clients import head, read_reply, read_until_closed

CHUNKED = "Transfer-Encoding: chunked"
BOTH = head("POST", "/work?name=both", "Content-Length: 5", CHUNKED) + b"0\r\n\r\n"
LARGE = b"x" * 300_000


def chunked(data):
    return head("POST", "/digest", CHUNKED) + b"%x;a=b\r\n%s\r\n0\r\nA: b\r\n\r\n" % (
        len(data),
        data,
    )


def statuses(connection):
    return re.findall(r"HTTP/1.1 (\d+)", read_until_closed(connection).decode())


@pytest.mark.parametrize(
    "first",
    [
        head("GET", "/pid"),
        chunked(b"small"),
        chunked(LARGE),
        head("POST", "/digest", f"Content-Length: {len(LARGE)}") + LARGE,
    ],
    ids=["no body", "chunked", "large chunked", "large"],
)
def test_two_framings_are_refused_behind_any_request(serve_each, journal, first):
    connection = serve_each().connect(first + BOTH)

    assert statuses(connection) == ["200", "400"]
    assert not journal.find("started")


def test_two_framings_are_refused_in_a_head_that_comes_in_two_parts(shared, interface):
    connection = shared(interface).connect(head("GET", "/pid") + BOTH[:-30])
    assert read_reply(connection)[0] == 200

    connection.sendall(BOTH[-30:])

    assert statuses(connection) == ["400"]


def test_body_that_looks_like_a_bad_head_is_only_a_body(shared, interface):
    last = head("GET", "/pid", "Connection: close")

    assert statuses(shared(interface).connect(chunked(BOTH) * 2 + last)) == ["200"] * 3


def test_partial_head_behind_a_request_gets_408(serve_each):
    server = serve_each("--header-timeout", 1)

    connection = server.connect(head("GET", "/pid") + b"GET /pid HTTP/1.1\r\nHo")

    assert statuses(connection) == ["200", "408"]
