"""A FastAPI app with lifespan state, server-sent events and a WebSocket. Run: forebay main:app"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, timezone

from fastapi import FastAPI, Request, WebSocket
from fastapi.responses import StreamingResponse


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, datetime]]:
    # This runs once in each worker, which makes it the place to open a database pool.
    yield {"started": datetime.now(timezone.utc)}
    print("Lifespan ended", flush=True)


app = FastAPI(lifespan=lifespan)


@app.get("/")
async def index(request: Request) -> dict[str, datetime]:
    return {"started": request.state.started}


@app.get("/events")
async def events(request: Request) -> StreamingResponse:
    async def ticks() -> AsyncIterator[str]:
        count = 0
        while not await request.is_disconnected():
            count += 1
            yield f"data: tick {count}\n\n"
            await asyncio.sleep(1)

    return StreamingResponse(
        ticks(), media_type="text/event-stream", headers={"Cache-Control": "no-cache"}
    )


@app.websocket("/echo")
async def echo(websocket: WebSocket) -> None:
    await websocket.accept()
    async for text in websocket.iter_text():
        await websocket.send_text(text)
