"""The incidents' routes in FastAPI. Those that compute run in its pool of threads."""

import asyncio
from contextlib import closing
from typing import Annotated

from fastapi import Body, FastAPI, Request, Response, WebSocket

from . import incident_work as work
from .payloads import PAGE
from .work import burn

app = FastAPI()


@app.get("/")
async def page() -> Response:
    return Response(PAGE)


@app.get("/render")
def render(wait: float, compute: float) -> Response:
    return Response(work.wait_then_compute(wait, compute))


@app.post("/query")
def query(seconds: Annotated[float, Body()]) -> Response:
    return Response(burn(seconds))


@app.get("/articles/{slug}")
def article(slug: str) -> Response:
    return Response(work.wait_then_compute(work.ARTICLE_SECONDS, work.ARTICLE_SECONDS))


@app.get("/call")
async def call(timeout: float) -> Response:
    reader, writer = await asyncio.open_connection(*work.service())
    with closing(writer):
        try:
            answer = await asyncio.wait_for(reader.read(1), timeout)
        except asyncio.TimeoutError:
            return Response(PAGE, 504)
    return Response(PAGE, 200 if answer == work.SERVED else 502)


@app.get("/self-call")
async def self_call(request: Request) -> Response:
    reader, writer = await asyncio.open_connection(*request.scope["server"])
    with closing(writer):
        writer.write(f"GET /call?{request.url.query} HTTP/1.1\r\nHost: bench\r\n\r\n".encode())
        return Response(PAGE, int((await reader.readline()).split()[1]))


@app.get("/report")
async def report() -> Response:
    await asyncio.sleep(work.REPORT_WAITS[0])
    held = work.allocate(work.REPORT_MB * 1024)
    await asyncio.sleep(work.REPORT_WAITS[1])
    return Response(held[:1])


@app.get("/leak")
async def leak() -> Response:
    work.leak()
    return Response(PAGE)


@app.get("/sleep")
async def sleep(seconds: float) -> Response:
    await asyncio.sleep(seconds)
    return Response(PAGE)


@app.post("/upload")
async def upload(request: Request) -> Response:
    async for _ in request.stream():
        pass
    return Response(PAGE)


@app.get("/download")
async def download() -> Response:
    return Response(work.allocate(work.DOWNLOAD_KB))


@app.websocket("/message")
async def message(socket: WebSocket) -> None:
    await socket.accept()
    if "bytes" in await socket.receive():
        await socket.send_bytes(work.SERVED)
