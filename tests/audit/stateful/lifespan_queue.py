import asyncio
from contextlib import asynccontextmanager

from load import add_to_starlette
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route


async def number(requests):
    count = 0
    while reply := await requests.get():
        reply.set_result(count := count + 1)


@asynccontextmanager
async def lifespan(app):
    requests = asyncio.Queue()
    task = asyncio.create_task(number(requests))
    yield {"requests": requests}
    task.cancel()


async def add(request):
    await request.state.requests.put(reply := asyncio.get_running_loop().create_future())
    return PlainTextResponse(str(await reply))


app = add_to_starlette(Starlette(routes=[Route("/add", add)], lifespan=lifespan))
