"""Size limits and timeouts, and what the log says of them."""

import pytest

from tests.e2e.helpers.clients import (
    ENDLESS,
    MEGABYTE,
    digest,
    head,
    read_head,
    read_reply,
    read_until_closed,
)


def test_large_cookie_and_long_url_are_served(shared, interface):
    cookie, query = "id=" + "c" * 12_000, "padding=" + "u" * 8_000

    seen = shared(interface).get(f"/request?{query}", headers={"Cookie": cookie}).json()

    assert (seen["headers"]["cookie"], seen["query"]) == (cookie, query)


@pytest.mark.parametrize(
    "data",
    [
        head("GET", "/work?name=big", "Cookie: " + "c" * 3000),
        head("GET", "/work?name=" + "u" * 3000),
    ],
    ids=["header", "url"],
)
def test_head_past_the_limit_is_refused_and_the_option_named(serve_wsgi, journal, data):
    server = serve_wsgi("--max-header-size", "2K")

    assert read_reply(server.connect(data))[0] in (414, 431)
    assert not journal.find("started")
    server.wait_for_log("--max-header-size")


def test_body_limit_is_exact_and_needs_only_the_declared_length(serve_each, journal):
    server = serve_each("--max-body-size", "100K")
    largest = b"x" * 102_400

    too_large = server.connect(head("POST", "/digest", f"Content-Length: {len(largest) + 1}"))

    assert read_reply(too_large)[0] == 413
    assert not journal.find("reading")
    assert server.request("POST", "/digest", content=largest).content == digest(largest)
    server.wait_for_log("POST /digest got 413: the body is larger than --max-body-size")


def test_chunked_body_past_the_limit_gets_413_and_never_looks_complete(serve_each, journal):
    server = serve_each("--max-body-size", "1M")

    reply = server.request("POST", "/digest", content=iter([b"x" * MEGABYTE] * 4))

    assert reply.status_code == 413
    assert server.stop() == 0
    assert not journal.find("complete")


def test_upload_too_large_for_the_spool_gets_413_and_space_is_given_back(serve_wsgi):
    server = serve_wsgi("--max-spool-size", "4M")
    fits = b"x" * MEGABYTE

    assert server.request("POST", "/digest", content=fits * 5).status_code == 413
    assert server.request("POST", "/digest", content=iter([fits] * 5)).status_code == 413
    for _ in range(8):
        assert server.request("POST", "/digest", content=fits).content == digest(fits)
    server.wait_for_log("--max-spool-size")


def test_unfinished_head_gets_408(serve_wsgi):
    server = serve_wsgi("--header-timeout", "1s")

    assert read_reply(server.connect(b"GET / HTTP/1.1\r\nHost:"))[0] == 408
    server.wait_for_log("--header-timeout")


def test_stalled_body_gets_408_and_never_looks_complete(serve_each, journal):
    server = serve_each("--io-timeout", "300ms")

    connection = server.connect(head("POST", "/digest", "Content-Length: 10") + b"half")

    assert read_reply(connection)[0] == 408
    assert server.stop() == 0
    assert not journal.find("complete")
    assert "--io-timeout" in server.log()


def test_client_that_stops_reading_is_reset(serve_each, journal):
    server = serve_each("--io-timeout", "300ms", "--max-spool-size", "8M")

    with read_head(server.begin(f"/blocks?count={ENDLESS}")) as reply:
        journal.wait("made")

        with pytest.raises(ConnectionResetError):
            reply.read()
    server.wait_for_log("--io-timeout")


def test_idle_connection_is_closed_after_the_keep_alive_time(serve_wsgi):
    connection = serve_wsgi("--keep-alive", "200ms", "--header-timeout", "10m").begin("/pid")

    assert read_reply(connection)[0] == 200
    assert read_until_closed(connection) == b""
