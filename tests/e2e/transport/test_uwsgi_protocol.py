"""`--protocol uwsgi`, with packets that no nginx would send too."""

import json
import re
import struct

import httpx
import pytest

from tests.e2e.apps.actions import BLOCK
from tests.e2e.helpers.clients import blocks, read_reply, read_until_closed
from tests.e2e.helpers.parking import DONE, NOT_YET, park

UWSGI = ("--protocol", "uwsgi")


def packet(target="/", **more):
    path, _, query = target.partition("?")
    variables = {
        "REQUEST_METHOD": "GET",
        "REQUEST_URI": target,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "REMOTE_ADDR": "203.0.113.9",
        "HTTP_HOST": "test",
    }
    texts = [text.encode() for pair in (variables | more).items() for text in pair]
    body = b"".join(struct.pack("<H", len(text)) + text for text in texts)
    return struct.pack("<BHB", 0, len(body), 0) + body


def test_packet_and_body_may_come_in_any_pieces(serve_mirror):
    server = serve_mirror(*UWSGI)
    whole = packet("/a?b", REQUEST_METHOD="POST", CONTENT_LENGTH="5", HTTPS="on") + b"hello"
    slow = server.connect()
    for byte in whole:
        slow.sendall(bytes([byte]))

    for connection in (slow, server.connect(whole + packet("/second"))):
        seen = json.loads(read_reply(connection)[1])
        assert (seen["path"], seen["query"], seen["body"]) == ("/a", "b", "hello")
        assert (seen["client"], seen["scheme"]) == ("203.0.113.9", "https")
        assert read_until_closed(connection) == b""


@pytest.mark.parametrize("more", [{}, {"HTTP_UPGRADE": "websocket"}])
def test_streamed_reply_is_never_chunked(serve_wsgi, more):
    server = serve_wsgi(*UWSGI)

    reply = read_until_closed(server.connect(packet("/blocks?count=3", **more)))

    assert reply.partition(b"\r\n\r\n")[2] == blocks(3)
    assert len(reply) < 3 * BLOCK + 200


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"GET / HTTP/1.1\r\nHost: test\r\n\r\n", "speaks uwsgi"),
        (b"\x16\x03\x01\x02\x00", "modifier1 is 22"),
        (b"\0\3\0\0\xff\xffx", "runs past the end"),
        (b"\0\0\0\0", "no usable REQUEST_METHOD"),
        (b"\0\xff\xff\0", "larger than --max-header-size"),
        (packet(HTTP_A="b\r\nX-Admin: 1"), "character that HTTP does not allow"),
    ],
)
def test_bad_packet_closes_only_its_own_connection(serve_wsgi, journal, data, cause):
    server = serve_wsgi(*UWSGI, "--max-header-size", "8K")
    held = server.connect(packet("/hold"))
    journal.wait("held")

    assert cause.encode() in read_until_closed(server.connect(data))

    server.wait_for_log(cause)
    journal.add("release")
    assert read_reply(held) == (200, b"released")


def test_unfinished_packet_meets_the_header_timeout(serve_wsgi):
    server = serve_wsgi(*UWSGI, "--header-timeout", "1s")

    assert read_reply(server.connect(packet()[:-1]))[0] == 408


def test_routes_go_by_the_named_client(serve_mirror):
    toml = '[[route]]\npath = "/admin"\nallow = ["127.0.0.1", "10.0.0.0/8"]'
    server = serve_mirror(*UWSGI, toml=toml)

    def status(**more):
        return read_reply(server.connect(packet("/admin", **more)))[0]

    assert status(REMOTE_ADDR="10.1.1.1") == 200
    assert status() == status(HTTP_X_FORWARDED_FOR="10.1.1.1") == 403
    assert status(REMOTE_ADDR="junk", HTTP_X_FORWARDED_FOR="10.1.1.1") == 403


def test_parked_request_is_polled_at_its_own_path(serve_script, script):
    script.set("/start", park("/result?job=1"))
    script.set("/result?job=1", NOT_YET, DONE)
    server = serve_script(*UWSGI)

    assert read_reply(server.connect(packet('/start?a="b"'))) == (200, b"done")


def test_prefix_keeps_an_address_for_http(serve_wsgi):
    server = serve_wsgi(*UWSGI, "--bind", "http://127.0.0.1:0")
    url = re.search(r"http://[\d.:]+", server.log())[0]

    assert httpx.get(f"{url}/pid", trust_env=False).status_code == 200
    assert read_reply(server.connect(packet("/pid")))[0] == 200
