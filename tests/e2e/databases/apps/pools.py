"""Uses the pool that $POOL names, of $SIZE connections."""

import os
from contextlib import asynccontextmanager

import asyncpg
import psycopg_pool
import sqlalchemy
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

POOL, SIZE = os.environ["POOL"], int(os.environ.get("SIZE", 6))
LEAST = int(os.environ.get("LEAST", SIZE))
SLEEP = "SELECT pg_sleep(0.05)"

if POOL == "sqlalchemy":
    engine = sqlalchemy.create_engine("postgresql+psycopg://", pool_size=SIZE, pool_use_lifo=True)


def wsgi(environ, start_response):
    with engine.connect() as connection:
        connection.exec_driver_sql(SLEEP)
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]


async def reset(connection):
    pass


@asynccontextmanager
async def lifespan(app):
    if POOL == "asyncpg":
        async with asyncpg.create_pool(min_size=LEAST, max_size=SIZE) as pool:
            yield {"query": lambda: pool.execute(SLEEP)}
    elif POOL == "psycopg":
        sizes = {"min_size": LEAST, "max_size": SIZE}
        async with psycopg_pool.AsyncConnectionPool(**sizes, reset=reset, open=False) as pool:

            async def query():
                async with pool.connection() as connection:
                    await connection.execute(SLEEP)

            await pool.wait()
            yield {"query": query}
    else:
        engine = create_async_engine("postgresql+asyncpg://", pool_size=SIZE)

        async def query():
            async with engine.connect() as connection:
                await connection.exec_driver_sql(SLEEP)

        yield {"query": query}
        await engine.dispose()


async def pooled(request):
    await request.state.query()
    return PlainTextResponse(str(os.getpid()))


async def direct(request):
    await (await asyncpg.connect(**request.query_params)).close()
    return PlainTextResponse("")


asgi = Starlette(routes=[Route("/", pooled), Route("/direct", direct)], lifespan=lifespan)
