"""Clients for what httpx cannot do: stall, stop halfway, or arrive all at once."""

import hashlib
import os
import signal
import socket
import struct
from contextlib import contextmanager, suppress
from http.client import HTTPResponse

from tests.e2e.apps.actions import block
from tests.server import eventually, process_state

ONE_THREAD = ("--workers", 1, "--threads", 1)
# As a browser asks for a stream that it will resume.
EVENT_SOURCE = "Accept: text/event-stream"
MEGABYTE = 1024 * 1024
# A count for /blocks that no test waits to see the end of.
ENDLESS = 10**9


def head(method, path, *headers):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: test", *headers, "", ""]).encode()


def read_head(connection, method="GET"):
    reply = HTTPResponse(connection, method=method)
    reply.begin()
    return reply


def read_reply(connection):
    with read_head(connection) as reply:
        return reply.status, reply.read()


def read_until_closed(connection):
    received = bytearray()
    with suppress(ConnectionResetError):
        while data := connection.recv(MEGABYTE):
            received += data
    return bytes(received)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def wait_for_the_front(server):
    """The front refuses this by itself, and by then has seen what was sent before."""
    assert read_reply(server.connect(b"nonsense\r\n\r\n"))[0] == 400


def blocks(count):
    return b"".join(map(block, range(count)))


def digest(data):
    return hashlib.sha256(data).hexdigest().encode()


@contextmanager
def suspended(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        eventually(lambda: all(process_state(pid) == "T" for pid in pids))
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def burst(server, paths):
    """POST to `paths` in one instant, when /work is known to be quick and so is sent ahead."""
    connections = [server.connect() for _ in paths]
    for connection in connections * 10:
        connection.sendall(head("POST", "/work"))
        assert read_reply(connection)[0] == 200
    with suspended(*server.pids("forebay-front")):
        for connection, path in zip(connections, paths, strict=True):
            connection.sendall(head("POST", path))
    return connections
