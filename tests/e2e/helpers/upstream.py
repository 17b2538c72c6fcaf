"""A listener through which a test plays an upstream by hand."""

import select
import socket
from contextlib import ExitStack
from http.client import parse_headers

from tests.server import PATIENCE


class Upstream(ExitStack):
    def __init__(self):
        super().__init__()
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._listener.settimeout(PATIENCE)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"http://{self.address}"

    def accept(self):
        connection = self.enter_context(self._listener.accept()[0])
        connection.settimeout(PATIENCE)
        return connection

    def answer(self, data):
        """Take a request on a new connection, and send `data`."""
        connection = self.accept()
        read_request(connection)
        connection.sendall(data)
        return connection

    def has_a_caller(self):
        return bool(select.select([self._listener], [], [], 0)[0])


def read_request(connection):
    """Return the request line and the headers."""
    with connection.makefile("rb", buffering=0) as stream:
        return stream.readline().decode().strip(), parse_headers(stream)


def response(*headers, status="200 OK", body=b""):
    return "\r\n".join([f"HTTP/1.1 {status}", *headers, "", ""]).encode() + body
