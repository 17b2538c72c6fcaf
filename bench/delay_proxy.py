"""A TCP proxy between loopback ports that adds latency, as a distant database has."""

import asyncio
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import cast

import uvloop

from .client import LOOPBACK

_CLOSE = b""


@contextmanager
def start(upstream_port: int, round_trip_seconds: float) -> Iterator[int]:
    """Run the proxy on a thread, and give its port. It buffers without limit: send it little."""
    loop = uvloop.new_event_loop()
    proxy = _Proxy(loop, upstream_port, round_trip_seconds / 2)
    thread = threading.Thread(target=loop.run_forever, name="delay-proxy")
    thread.start()
    try:
        listening: Future[int] = asyncio.run_coroutine_threadsafe(proxy.listen(), loop)
        yield listening.result()
    finally:
        asyncio.run_coroutine_threadsafe(proxy.close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class _Proxy:
    def __init__(self, loop: asyncio.AbstractEventLoop, upstream_port: int, delay: float) -> None:
        self.loop = loop
        self.delay = delay
        self.transports: set[asyncio.Transport] = set()
        self._upstream_port = upstream_port
        self._connecting: set[asyncio.Task[None]] = set()
        self._listener: asyncio.Server | None = None

    async def listen(self) -> int:
        self._listener = await self.loop.create_server(self._accept, LOOPBACK, 0, backlog=1024)
        return int(self._listener.sockets[0].getsockname()[1])

    async def close(self) -> None:
        if self._listener:
            self._listener.close()
        await asyncio.gather(*self._connecting)
        for transport in list(self.transports):
            transport.abort()

    def _accept(self) -> "_Side":
        client, upstream = _Side(self), _Side(self)
        client.other, upstream.other = upstream, client
        task = self.loop.create_task(self._connect(upstream))
        self._connecting.add(task)
        task.add_done_callback(self._connecting.discard)
        return client

    async def _connect(self, upstream: "_Side") -> None:
        await asyncio.sleep(self.delay)
        try:
            await self.loop.create_connection(lambda: upstream, LOOPBACK, self._upstream_port)
        except OSError as error:
            upstream.connection_lost(error)


class _Side(asyncio.Protocol):
    """One socket of a pair. What it reads, its end included, reaches the other late, in order."""

    other: "_Side"

    def __init__(self, proxy: _Proxy) -> None:
        self._proxy = proxy
        self._transport: asyncio.Transport | None = None
        self._delayed: deque[bytes] = deque()
        self._due = 0  # of the delayed chunks; above zero only until the socket is connected

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._proxy.transports.add(self._transport)
        self._write_due()

    def data_received(self, data: bytes) -> None:
        self.other._write_later(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._proxy.transports.discard(self._transport)
        self.other._write_later(_CLOSE)

    def _write_later(self, chunk: bytes) -> None:
        self._delayed.append(chunk)
        self._proxy.loop.call_later(self._proxy.delay, self._release)

    def _release(self) -> None:
        self._due += 1
        self._write_due()

    def _write_due(self) -> None:
        while self._due and self._transport:
            self._due -= 1
            chunk = self._delayed.popleft()
            if chunk == _CLOSE:
                self._transport.close()
            elif not self._transport.is_closing():
                self._transport.write(chunk)
