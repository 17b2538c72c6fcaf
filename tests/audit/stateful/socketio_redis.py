import os

import socketio
from load import add_to_starlette
from starlette.applications import Starlette

manager = socketio.AsyncRedisManager(f"unix://{os.environ['REDIS_SOCKET']}")
sio = socketio.AsyncServer(async_mode="asgi", client_manager=manager)
app = socketio.ASGIApp(sio, add_to_starlette(Starlette()))


@sio.event
async def where(sid):
    return os.getpid()


@sio.event
async def say(sid, message):
    await sio.emit("said", message)
