"""Large and open-ended bodies, in both directions."""

from contextlib import suppress

import pytest

from tests.e2e.apps.actions import BLOCK
from tests.e2e.helpers.clients import (
    ENDLESS,
    MEGABYTE,
    ONE_THREAD,
    blocks,
    digest,
    head,
    read_head,
    read_reply,
)

# More than the kernel's socket buffers and the server's windows hold together.
BOUND = 32 * MEGABYTE
LARGE = 2 * BOUND // BLOCK


@pytest.mark.parametrize("framing", ["length", "chunked"])
def test_large_upload_arrives_intact(shared, interface, framing):
    body = blocks(300)
    content = body if framing == "length" else iter([body[:1], body[1:70_000], body[70_000:]])

    assert shared(interface).request("POST", "/digest", content=content).content == digest(body)


def test_reply_to_a_slow_reader_is_spooled_and_frees_its_thread(serve_wsgi, journal):
    server = serve_wsgi(*ONE_THREAD)

    slow = server.begin(f"/blocks?count={LARGE}")

    assert journal.wait("made") == str(LARGE)
    assert server.get("/pid").status_code == 200
    assert digest(read_reply(slow)[1]) == digest(blocks(LARGE))


def test_reply_larger_than_the_spool_arrives_intact(serve_each):
    server = serve_each("--max-spool-size", "4M")

    connection = server.begin("/blocks?count=400", receive_buffer=65536)

    assert digest(read_reply(connection)[1]) == digest(blocks(400))


@pytest.mark.parametrize(
    ("interface", "spool", "kind"),
    [
        ("wsgi", "8M", "text/plain"),
        ("wsgi", "1G", "text/event-stream"),
        ("asgi", "1G", "text/plain"),
    ],
)
def test_app_is_held_back_by_a_client_that_does_not_read(serve_each, journal, spool, kind):
    server = serve_each("--max-spool-size", spool, "--io-timeout", "500ms")

    server.begin(f"/blocks?count={LARGE}&kind={kind}")

    assert int(journal.wait("made")) * BLOCK < BOUND


def test_uploader_is_held_back_by_an_app_that_does_not_read(serve_asgi, journal):
    body, sent = memoryview(blocks(LARGE)), 0
    server = serve_asgi()
    upload = server.connect(head("POST", "/digest?after=release", f"Content-Length: {len(body)}"))
    journal.wait("reading")

    patience = upload.gettimeout()
    upload.settimeout(0.3)
    with suppress(TimeoutError):
        while sent < len(body):
            sent += upload.send(body[sent:])
    upload.settimeout(patience)

    assert sent < BOUND
    assert server.get("/pid").status_code == 200
    journal.add("release")
    upload.sendall(body[sent:])
    assert read_reply(upload) == (200, digest(body))


def test_stream_that_is_held_back_delays_no_other_request(serve_asgi):
    server = serve_asgi("--workers", 1)

    with read_head(server.begin(f"/blocks?count={ENDLESS}")):
        assert digest(server.get("/blocks?count=200").content) == digest(blocks(200))


def test_endless_stream_ends_quietly_when_its_client_leaves(serve_each, journal):
    server = serve_each(*ONE_THREAD)
    connection = server.begin(f"/blocks?count={ENDLESS}")
    read_head(connection).close()

    connection.close()

    journal.wait("made")
    assert server.get("/pid").status_code == 200
    assert server.stop() == 0
    assert "error" not in server.log()


def test_head_of_an_endless_stream_leaves_the_connection_usable(serve_each, journal):
    server = serve_each(*ONE_THREAD)
    connection = server.begin(f"/blocks?count={ENDLESS}", "HEAD")

    with read_head(connection, "HEAD") as reply:
        assert (reply.status, reply.getheader("content-length")) == (200, None)
    connection.sendall(head("GET", "/blocks?count=1"))

    assert read_reply(connection) == (200, blocks(1))
    journal.wait("made", 2)


def test_reply_that_ignores_a_large_upload_reaches_the_client(shared, interface):
    body = bytes(BOUND)

    connection = shared(interface).connect(
        head("POST", "/blocks?count=2", f"Content-Length: {len(body)}") + body
    )

    assert read_reply(connection) == (200, blocks(2))


@pytest.mark.parametrize(
    "framing", ["Content-Length: 300000", "Transfer-Encoding: chunked"], ids=["length", "chunked"]
)
def test_cut_off_streamed_upload_ends_in_a_disconnect(serve_asgi, journal, framing):
    chunk = b"20000\r\n" + bytes(0x20000) + b"\r\n"
    upload = serve_asgi().connect(head("POST", "/digest", framing) + chunk)
    journal.wait("reading")

    upload.close()

    journal.wait("disconnected")
    assert not journal.find("complete")


def test_asgi_app_can_answer_each_piece_of_a_body_as_it_comes(serve_asgi):
    server = serve_asgi(
        code="""
        @route
        async def shout(scope, receive, send):
            await start(send)
            more = True
            while more:
                message = await receive()
                await write(send, message["body"].upper(), more := message["more_body"])
        """
    )
    connection = server.connect(head("POST", "/shout", "Content-Length: 6") + b"one")

    with read_head(connection) as reply:
        assert reply.read(3) == b"ONE"
        connection.sendall(b"two")
        assert reply.read() == b"TWO"
