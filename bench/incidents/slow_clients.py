"""Clients that stop part of the way through a transfer, and all go on at the same moment."""

import asyncio
import socket
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ..apps.incident_work import DOWNLOAD_KB, SERVED
from ..client import LOOPBACK

GOOD, REFUSED, KILLED, UNFINISHED = "good", "refused", "killed", "unfinished"
UPLOAD_KB = 240
MESSAGE_MB = 4
_RAMP_SECONDS = 2
# As over a network. With loopback's own sizes the kernel would hold what the server should.
_SEGMENT_BYTES = 1400
_BUFFER_BYTES = 32 * 1024
_ZEROS = memoryview(bytes(MESSAGE_MB << 20))
_TRY_LATER = (1013).to_bytes(2, "big")


class _Client:
    def __init__(self, sock: socket.socket, resume_at: float) -> None:
        self._socket = sock
        self._resume_at = resume_at
        self._loop = asyncio.get_running_loop()

    async def pause(self) -> None:
        await asyncio.sleep(self._resume_at - self._loop.time())

    async def send(self, data: bytes | memoryview) -> None:
        # A refusal may still be there to read.
        with suppress(ConnectionError):
            await self._loop.sock_sendall(self._socket, data)

    async def send_with_pause(self, head: bytes, length: int) -> None:
        await self.send(head)
        await self.send(_ZEROS[: length - 1])
        await self.pause()
        await self.send(_ZEROS[:1])

    async def receive(self) -> bytes:
        if data := await self._loop.sock_recv(self._socket, 2 * _BUFFER_BYTES):
            return data
        raise ConnectionError

    async def reply(self, expected: bytes = b"200", length: int = 0) -> str:
        data = b""
        while b"\r\n\r\n" not in data:
            data += await self.receive()
        if (status := data.split(maxsplit=2)[1]) != expected:
            return REFUSED if status == b"503" else KILLED
        length -= len(data.partition(b"\r\n\r\n")[2])
        while length > 0:
            length -= len(await self.receive())
        return GOOD


Script = Callable[[_Client], Awaitable[str]]


async def upload(client: _Client) -> str:
    head = b"POST /upload HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n\r\n"
    await client.send_with_pause(head % (UPLOAD_KB * 1024), UPLOAD_KB * 1024)
    return await client.reply()


async def download(client: _Client) -> str:
    await client.send(b"GET /download HTTP/1.1\r\nHost: bench\r\n\r\n")
    await client.pause()
    return await client.reply(length=DOWNLOAD_KB * 1024)


async def message(client: _Client) -> str:
    await client.send(
        b"GET /message HTTP/1.1\r\nHost: bench\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    )
    if (outcome := await client.reply(b"101")) != GOOD:
        return outcome
    # One binary frame, with a 64-bit length and a mask of zeros.
    head = b"\x82\xff" + len(_ZEROS).to_bytes(8, "big") + bytes(4)
    await client.send_with_pause(head, len(_ZEROS))
    frame = await client.receive()
    if frame.startswith(b"\x82\x01" + SERVED):
        return GOOD
    return REFUSED if frame[2:4] == _TRY_LATER else KILLED


async def run(port: int, script: Script, count: int, pause: float, cut_off: float) -> Counter[str]:
    """Count the outcomes. Both times are from the start."""
    loop = asyncio.get_running_loop()
    began = loop.time()

    async def one(index: int) -> str:
        await asyncio.sleep(_RAMP_SECONDS * index / count)
        with socket.socket() as sock:
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, _SEGMENT_BYTES)
            for buffer in (socket.SO_RCVBUF, socket.SO_SNDBUF):
                sock.setsockopt(socket.SOL_SOCKET, buffer, _BUFFER_BYTES)
            try:
                await loop.sock_connect(sock, (LOOPBACK, port))
                return await script(_Client(sock, began + pause))
            except ConnectionError:
                return KILLED

    tasks = [asyncio.create_task(one(index)) for index in range(count)]
    done, _ = await asyncio.wait(tasks, timeout=cut_off)
    return Counter(task.result() if task in done else UNFINISHED for task in tasks)
