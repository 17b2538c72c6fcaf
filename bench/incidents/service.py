"""A service for the app to call, on a thread of the harness: a connection gets one byte."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress

from ..apps.incident_work import SERVED, SERVICE_VARIABLE
from ..client import LOOPBACK

_BACKLOG = 4096


@contextmanager
def start(succeeds: Callable[[], Awaitable[bool]]) -> Iterator[dict[str, str]]:
    """Yield the variables by which the app finds it. It does not notice a caller that leaves."""
    stop = threading.Event()

    async def answer(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.CancelledError):
            writer.write(SERVED if await succeeds() else b"-")

    async def serve() -> None:
        with closing(await asyncio.start_server(answer, sock=listener, backlog=_BACKLOG)):
            await asyncio.to_thread(stop.wait)

    with socket.create_server((LOOPBACK, 0)) as listener:
        variables = {SERVICE_VARIABLE: str(listener.getsockname()[1])}
        thread = threading.Thread(target=asyncio.run, args=[serve()], name="service")
        thread.start()
        try:
            yield variables
        finally:
            stop.set()
            thread.join()
