"""A connection gives its buffers back between requests, and small replies are sent in batches."""

import re
import socket

import pytest

from tests.e2e.helpers.clients import (
    MEGABYTE,
    blocks,
    digest,
    head,
    read_reply,
    read_until_closed,
    wait_for_the_front,
)
from tests.e2e.helpers.monitoring import ADMIN, status, wait_for_status

ECHO = """
def app(environ, start_response):
    start_response("200 OK", [])
    return [environ["PATH_INFO"].encode().ljust(1500, b".")]
"""


def upload(body):
    return head("POST", "/digest", f"Content-Length: {len(body)}") + body


def test_idle_connections_give_back_their_buffers_and_stay_usable(serve_each):
    server, body = serve_each(*ADMIN), b"x" * MEGABYTE
    connections = [server.connect() for _ in range(40)]
    before = status(server)["buffers"]["used_bytes"]

    for _ in range(2):
        for connection in connections:
            for _ in range(2):
                connection.sendall(upload(body))
                assert read_reply(connection) == (200, digest(body))

        wait_for_status(server, lambda it: it["buffers"]["used_bytes"] < before + 1.5 * MEGABYTE)


@pytest.mark.parametrize("cut", [1, 2, 30, -6, -5, -1])
def test_request_that_comes_in_two_parts_after_a_pause_is_whole(shared, interface, cut):
    server, request = shared(interface), b"\r\n" + upload(b"hello")
    connection = server.connect(upload(b"first"))
    assert read_reply(connection) == (200, digest(b"first"))

    connection.sendall(request[:cut])
    wait_for_the_front(server)
    connection.sendall(request[cut:])

    assert read_reply(connection) == (200, digest(b"hello"))


def test_small_replies_that_fill_the_socket_all_arrive_in_order(serve_wsgi):
    server, count = serve_wsgi(code=ECHO), 2000
    requests = b"".join(head("GET", f"/{number}") for number in range(count))
    last = head("GET", f"/{count}", "Connection: close")

    connection = server.connect(requests + last, receive_buffer=4096, segment_size=1400)
    wait_for_the_front(server)

    paths = re.findall(rb"\r\n\r\n/(\d+)\.{1400}", read_until_closed(connection))
    assert list(map(int, paths)) == list(range(count + 1))


@pytest.mark.parametrize("ending", ["Connection: close", "stop"])
def test_reply_that_waits_in_the_kernel_survives_more_input(serve_each, ending):
    server, stops = serve_each(), ending == "stop"
    request = head("GET", "/blocks?count=3", *([] if stops else [ending]))
    connection = server.connect(request, receive_buffer=16 * 1024)
    assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
    idle = server.connect(head("GET", "/pid", *([] if stops else [ending])))
    assert read_reply(idle)[0] == 200
    if stops:
        server.process.terminate()
    assert read_until_closed(idle) == b""

    connection.sendall(b"\r\n")

    assert read_reply(connection) == (200, blocks(3))
