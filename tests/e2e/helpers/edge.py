"""Certificates, and clients that send a request exactly as it is spelt."""

import json
import socket
import ssl
from contextlib import closing
from typing import NamedTuple

import trustme

from tests.e2e.helpers.clients import head, read_head
from tests.server import PATIENCE


class Authority:
    """Issues certificates into one directory, always under the same two names."""

    def __init__(self, directory):
        self._authority = trustme.CA()
        self.certfile, self.keyfile = directory / "cert.pem", directory / "key.pem"
        self.cafile = directory / "ca.pem"
        self._authority.cert_pem.write_to_path(self.cafile)
        self.options = ("--certfile", self.certfile, "--keyfile", self.keyfile)
        self.issue()

    def make(self, name="first.test", **options):
        """Return the certificate and its key."""
        issued = self._authority.issue_cert(name, "127.0.0.1", "localhost", **options)
        return issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()

    def issue(self, name="first.test", **options):
        for path, content in zip(
            (self.certfile, self.keyfile), self.make(name, **options), strict=True
        ):
            path.write_bytes(content)

    def context(self, *protocols):
        context = ssl.create_default_context(cafile=self.cafile)
        context.set_alpn_protocols(protocols or ["http/1.1"])
        return context

    def secure(self, connection, *protocols):
        context = self.context(*protocols)
        return context.wrap_socket(
            connection, server_hostname="localhost", suppress_ragged_eofs=False
        )


class Answer(NamedTuple):
    status: int
    headers: object
    body: bytes

    def json(self):
        assert self.status == 200, self
        return json.loads(self.body)


def read_answer(connection, method="GET"):
    with read_head(connection, method) as reply:
        return Answer(reply.status, reply.headers, reply.read())


def ask(server, target, *headers, method="GET", before=b"", source="127.0.0.1"):
    """`source` may be any address of the loopback network."""
    address = ("127.0.0.1", server.port)
    with closing(socket.create_connection(address, PATIENCE, (source, 0))) as connection:
        connection.sendall(before + head(method, target, *headers))
        return read_answer(connection, method)
