"""A stand-in for an OTLP collector, or for any other service that takes POSTs."""

import gzip
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.server import PATIENCE, eventually

SERVER, INTERNAL = 2, 1
ERROR = 2


class Post(NamedTuple):
    path: str
    headers: object
    body: bytes


class Span(NamedTuple):
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    resource: dict
    scope: str
    raw: object


def outcome(span):
    """Its status code, its error, and whether its client left."""
    get = span.attributes.get
    assert (span.raw.status.code == ERROR) == ("error.type" in span.attributes)
    return get("http.response.status_code"), get("error.type"), get("forebay.client_left", False)


def _plain(attributes):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in attributes}


class Collector(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_BSP_SCHEDULE_DELAY": "10"}
        # Each post takes a status and a body from here, or else gets an empty 200.
        self.answers = []
        self.is_answering = threading.Event()
        self.is_answering.set()
        self.tries = 0
        self.posts = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_answering.set()
        self.shutdown()
        self.server_close()

    def spans(self, path=None):
        found = [
            Span(
                it.name,
                *(each.hex() for each in (it.trace_id, it.span_id, it.parent_span_id)),
                *(_plain(it.attributes), _plain(group.resource.attributes), scoped.scope.name, it),
            )
            for post in list(self.posts)
            for group in ExportTraceServiceRequest.FromString(post.body).resource_spans
            for scoped in group.scope_spans
            for it in scoped.spans
        ]
        return [it for it in found if path is None or it.attributes.get("url.path") == path]

    def wait_for(self, path, count=1):
        """The front's server spans for that path."""
        own = lambda: [it for it in self.spans(path) if it.scope == "forebay"]  # noqa: E731
        eventually(lambda: len(own()) >= count, self.spans)
        return own()

    def child_of(self, parent, name):
        def find():
            return [it for it in self.spans() if (it.parent, it.name) == (parent.id, name)]

        [child] = eventually(find, self.spans)
        return child


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body, collector = self.rfile.read(int(self.headers["Content-Length"])), self.server
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        elif self.headers["Content-Encoding"] == "br":
            # Not every Python has it.
            import brotli

            body = brotli.decompress(body)
        collector.tries += 1
        collector.is_answering.wait(4 * PATIENCE)
        status, reply = collector.answers.pop(0) if collector.answers else (200, b"")
        if status == 200:
            collector.posts.append(Post(self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
