"""`--compress`."""

import zlib
from http.client import IncompleteRead

import brotli
import pytest
import zstandard

from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.clients import blocks, head, read_head
from tests.e2e.helpers.edge import ask, read_answer
from tests.e2e.helpers.http2 import Http2
from tests.e2e.helpers.parking import one_interface
from tests.e2e.helpers.releases import kill

TEXT = "All work and no play. " * 100
HTML = ("Content-Type", "text/html")
DECODERS = {
    "gzip": lambda: zlib.decompressobj(31).decompress,
    "br": lambda: brotli.Decompressor().process,
    "zstd": lambda: zstandard.ZstdDecompressor().decompressobj().decompress,
}
each_coding = pytest.mark.parametrize("coding", DECODERS)


def page(*headers, text=TEXT, status=200):
    return Reply(status, text, [*headers, ("Content-Length", str(len(text)))])


@each_coding
def test_reply_is_compressed_with_a_weak_tag_and_vary(serve_script, script, coding):
    script.set("/page", page(HTML, ("ETag", '"1"'), ("Vary", "Cookie"), ("Accept-Ranges", "bytes")))
    script.set("/long", Reply(headers=[HTML], blocks=100))
    server, accepted = serve_script("--compress"), f"Accept-Encoding: *;q=0.1, {coding}"

    answer = ask(server, "/page", accepted)

    assert DECODERS[coding]()(answer.body) == TEXT.encode()
    names = ("Content-Encoding", "ETag", "Vary", "Accept-Ranges")
    assert [answer.headers[name] for name in names] == [
        coding,
        'W/"1"',
        "Cookie, Accept-Encoding",
        None,
    ]
    assert DECODERS[coding]()(ask(server, "/long", accepted).body) == blocks(100)
    stream = Http2(server.connect()).get("/long", ("accept-encoding", coding))
    assert DECODERS[coding]()(stream.body) == blocks(100)


@one_interface
def test_what_is_left_alone(serve_script, script):
    server = serve_script("--compress")
    for reply, accepted, vary in [
        (page(HTML), "identity", "Accept-Encoding"),
        (page(HTML, text="short"), "gzip", "Accept-Encoding"),
        (page(HTML, ("Content-Range", "bytes 0-2199/9999"), status=206), "gzip", "Accept-Encoding"),
        (page(HTML, ("Cache-Control", "private, No-Transform")), "gzip", None),
        (page(HTML, ("Content-Encoding", "own")), "gzip", None),
        (page(("Content-Type", "image/png")), "gzip", None),
        (page(("Content-Type", "text/event-stream")), "gzip", None),
        (page(), "gzip", None),
    ]:
        reply.headers.append(("ETag", '"1"'))
        script.set("/page", reply)

        answer = ask(server, "/page", f"Accept-Encoding: {accepted}")

        assert (answer.body, answer.headers["Vary"]) == (reply.body.encode(), vary)
        assert answer.headers["ETag"] == '"1"'

    script.set("/page", Reply(200, TEXT, [HTML], blocks=10))
    old = server.connect(b"GET /page HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n")
    assert read_answer(old).body == TEXT.encode() + blocks(10)


@one_interface
def test_nothing_is_compressed_without_the_option(serve_script, script):
    script.set("/page", page(HTML))

    answer = ask(serve_script(), "/page", "Accept-Encoding: gzip")

    assert (answer.body, answer.headers["Vary"]) == (TEXT.encode(), None)


@each_coding
def test_stream_is_not_held_back_and_a_cut_off_one_shows(serve_script, script, coding):
    script.set("/page", Reply(200, "first", [HTML], pause="release"))
    server, decode, received = serve_script("--compress"), DECODERS[coding](), b""

    with read_head(server.connect(head("GET", "/page", f"Accept-Encoding: {coding}"))) as reply:
        while received != b"first":
            received += decode(reply.read1())
        kill(server, server.pids("forebay-worker"))
        with pytest.raises(IncompleteRead):
            reply.read()


@one_interface
def test_streams_that_memory_has_no_room_for_leave_as_they_are(serve_script, script, journal):
    script.set("/page", Reply(200, "first", [HTML], pause="release"))
    server = serve_script("--compress", "--threads", 30, "--memory-limit", "200M")
    connections = [server.connect(head("GET", "/page", "Accept-Encoding: gzip")) for _ in range(26)]

    replies = list(map(read_head, connections))
    journal.add("release")

    assert {reply.headers["Content-Encoding"] for reply in replies} == {"gzip", None}
    assert all(reply.read() for reply in replies)


@one_interface
@pytest.mark.parametrize("repeats", [1, 1000])
def test_static_file_is_compressed_and_revalidated(serve_mirror, tmp_path, repeats):
    (tmp_path / "app.js").write_text(TEXT * repeats)
    server = serve_mirror("--compress", "--static", "/=.")

    first = ask(server, "/app.js", "Accept-Encoding: gzip")
    again = ask(
        server, "/app.js", "Accept-Encoding: gzip", f"If-None-Match: {first.headers['ETag']}"
    )

    assert DECODERS["gzip"]()(first.body) == TEXT.encode() * repeats
    assert (again.status, again.headers["Vary"]) == (304, "Accept-Encoding")
    assert again.headers["ETag"] == first.headers["ETag"]
