"""The WSGI probe app. A path with no route gets a description of its request."""

from __future__ import annotations

import io
import os
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import probe_common as common
from probe_common import BLOCK_SIZE, Options, PlannedError

TEXT = ("Content-Type", "text/plain")


class Call:
    """One call of the application."""

    def __init__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> None:
        self.environ = environ
        self.start_response = start_response
        self.options = Options(environ.get("QUERY_STRING", ""))

    def start(self) -> Any:
        """Start the response with the `status` and `header` options."""
        status = self.options.get("status", "200 OK")
        return self.start_response(status, [TEXT, *self.options.headers()])

    def reply(self, body: bytes) -> list[bytes]:
        self.start_response("200 OK", [TEXT, ("Content-Length", str(len(body)))])
        return [body]

    def declared_length(self) -> int | None:
        length = self.environ.get("CONTENT_LENGTH")
        return int(length) if length else None

    def upload(self) -> Iterator[bytes]:
        """The request body, up to CONTENT_LENGTH if there is one and otherwise to its end."""
        declared = self.declared_length()
        left = sys.maxsize if declared is None else declared
        while left > 0 and (piece := self.environ["wsgi.input"].read(min(left, BLOCK_SIZE))):
            left -= len(piece)
            yield piece

    def wait_at_gate(self) -> None:
        for _ in range(common.GATE_POLLS):
            if self.options.gate_is_open():
                return
            time.sleep(common.GATE_POLL_SECONDS)


class Closing:
    """A response iterable that records each call of close()."""

    def __init__(self, call: Call, chunks: Iterable[bytes]) -> None:
        self._call, self._chunks = call, chunks

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._chunks)

    def close(self) -> None:
        self._call.options.record("closed")


Route = Callable[[Call], Iterable[bytes]]
ROUTES: dict[str, Route] = {}


def route(function: Route) -> Route:
    ROUTES[f"/{function.__name__}"] = function
    return function


def app(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
    return ROUTES.get(environ.get("PATH_INFO", ""), describe)(Call(environ, start_response))


def describe(call: Call) -> Iterable[bytes]:
    environ = call.environ
    report = {
        "method": environ["REQUEST_METHOD"],
        "path": environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", ""),
        "query": environ.get("QUERY_STRING", ""),
        "body": b"".join(call.upload()),
        "headers": {
            key[5:].lower().replace("_", "-"): value
            for key, value in environ.items()
            if key.startswith("HTTP_")
        },
        "raw": {**environ, "probe.type": type(environ).__name__},
    }
    environ["probe.visited"] = True
    return call.reply(repr(common.plain(report)).encode())


# Routes that the ASGI probe app has too.


@route
def hello(call: Call) -> Iterable[bytes]:
    """A fixed reply that leaves any request body unread."""
    return call.reply(common.HELLO)


@route
def echo(call: Call) -> Iterable[bytes]:
    """Return the request body, and record how it ended."""
    try:
        body = b"".join(call.upload())
    except Exception:
        call.options.record("upload failed")
        raise
    whole = call.declared_length() in (None, len(body))
    call.options.record("upload complete" if whole else "upload short")
    return call.reply(body)


@route
def digest(call: Call) -> Iterable[bytes]:
    """The size and CRC-32 of the request body, computed without keeping it."""
    size = checksum = 0
    for piece in call.upload():
        size, checksum = size + len(piece), zlib.crc32(piece, checksum)
    return call.reply(repr((size, checksum)).encode())


@route
def respond(call: Call) -> Iterable[bytes]:
    """Send `status`, each `header` and each `chunk`; then raise, if `fail` is set."""

    def chunks() -> Iterator[bytes]:
        yield from call.options.chunks()
        if call.options.get("fail"):
            time.sleep(0.05)
            raise PlannedError

    call.start()
    return Closing(call, chunks())


@route
def gated(call: Call) -> Iterable[bytes]:
    """Send "first", wait for the gate, send "second"."""
    call.start()
    yield b"first"
    call.wait_at_gate()
    yield b"second"


@route
def blocks(call: Call) -> Iterable[bytes]:
    """Stream `count` blocks, `pause` seconds apart."""

    def chunks() -> Iterator[bytes]:
        for number in range(int(call.options.get("count"))):
            yield common.block(number)
            if pause := call.options.get("pause"):
                time.sleep(float(pause))

    call.start()
    return Closing(call, chunks())


@route
def sleep(call: Call) -> Iterable[bytes]:
    """Reply after `seconds`, with the identity of the worker."""
    call.options.record("started")
    time.sleep(float(call.options.get("seconds", "0")))
    return call.reply(common.instance())


@route
def fail(call: Call) -> Iterable[bytes]:
    raise PlannedError


@route
def crash(call: Call) -> Iterable[bytes]:
    call.options.record("crashing")
    os._exit(1)


# Routes for WSGI alone.


@route
def read(call: Call) -> Iterable[bytes]:
    """The result of each of `calls` on wsgi.input, written as in "read:3,readline,iter"."""
    stream, results = call.environ["wsgi.input"], []
    for step in call.options.get("calls").split(","):
        method, *sizes = step.split(":")
        results.append(
            list(stream) if method == "iter" else getattr(stream, method)(*map(int, sizes))
        )
    return call.reply(repr(results).encode())


@route
def errors(call: Call) -> Iterable[bytes]:
    stream = call.environ["wsgi.errors"]
    stream.write("a line from the probe app\n")
    stream.writelines(["and ", "another\n"])
    stream.flush()
    return call.reply(common.HELLO)


@route
def write(call: Call) -> Iterable[bytes]:
    """Like /gated, but "first" goes through write()."""
    call.start()(b"first")
    call.wait_at_gate()
    return [b"second"]


@route
def recover(call: Call) -> Iterable[bytes]:
    """Start a 200, yield each `chunk`, then try to change it to a 503 with exc_info."""
    call.start_response("200 OK", [TEXT, ("X-Abandoned", "yes")])
    yield from call.options.chunks()
    time.sleep(0.05)
    try:
        raise PlannedError
    except PlannedError:
        try:
            call.start_response("503 Service Unavailable", [TEXT], sys.exc_info())
        except Exception:
            call.options.record("start_response raised")
            raise
    yield b"sorry"


@route
def start_twice(call: Call) -> Iterable[bytes]:
    call.start()
    try:
        call.start()
    except Exception:
        call.options.record("start_response raised")
        raise
    return [common.HELLO]


@route
def file(call: Call) -> Iterable[bytes]:
    """Serve the request body from `offset` on, as a file on disk or else in `memory`."""
    open_source = io.BytesIO if call.options.get("memory") else tempfile.TemporaryFile
    source: IO[bytes] = open_source()
    source.writelines(call.upload())
    source.flush()
    source.seek(int(call.options.get("offset", "0")))
    call.start()
    if wrapper := call.environ.get("wsgi.file_wrapper"):  # a server need not offer one
        return wrapper(source, 4096)  # type: ignore[no-any-return]
    with source:
        return [source.read()]
