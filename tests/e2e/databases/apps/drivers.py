"""Uses the driver that $DRIVER names, with no framework. A path names what to do."""

import asyncio
import gc
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

DRIVER = os.environ["DRIVER"]
if DRIVER == "psycopg":
    from psycopg import connect
elif DRIVER == "psycopg-async":
    from psycopg import AsyncConnection

    connect = AsyncConnection.connect
elif DRIVER == "psycopg2":
    from psycopg2 import connect

    connect = partial(connect, "")
elif DRIVER == "asyncpg":
    from asyncpg import connect
else:
    if DRIVER == "pymysql":
        from pymysql import connect
    else:
        from MySQLdb import connect
    port, password = int(os.environ["MYSQL_PORT"]), os.environ["MYSQL_PASSWORD"]
    connect = partial(connect, host="127.0.0.1", port=port, user="app", password=password)

kept = []


def name(thing):
    return f"{type(thing).__module__}.{type(thing).__name__}"


def once(_):
    connection = connect()
    connection.close()
    return name(connection)


def keep(_):
    kept.append(connect())


def close(_):
    for connection in kept:
        connection.close()


def drop(_):
    kept.clear()
    gc.collect()


def use(_):
    for connection in kept:
        with suppress(Exception):
            connection.cursor().execute("SELECT 1")


def fork(_):
    if (child := os.fork()) == 0:
        drop(None)
        keep(None)
        keep(None)
        os._exit(0)
    os.waitpid(child, 0)


def clock(_):
    connection = connect()
    now = time.monotonic()
    connection.close()
    return now


def twice(file):
    """The second is opened once the file exists."""
    first = connect()
    while file and not os.path.exists(file):
        time.sleep(0.01)
    try:
        return clock(None)
    finally:
        first.close()


def pooled(_):
    from psycopg2.pool import ThreadedConnectionPool

    ThreadedConnectionPool(0, 1, "").getconn()


def null_pooled(_):
    from psycopg_pool import NullConnectionPool

    with NullConnectionPool() as pool, pool.connection():
        pass


def hurried(_):
    connect(connect_timeout=1).close()


def as_user(user):
    connect(user=user).close()


def with_a_job(_):
    with connect(), ThreadPoolExecutor() as executor:
        return executor.submit(once, None).result()


def wrapped(_):
    return hasattr(connect, "__wrapped__")


def nothing(_):
    pass


def wsgi(environ, start_response):
    try:
        status, text = "200 OK", globals()[environ["PATH_INFO"][1:]](environ["QUERY_STRING"])
    except Exception as error:
        status, text = "500 Error", f"{name(error)}: {error}"
    start_response(status, [])
    return [str(text).encode()]


async def once_async():
    connection = await connect()
    await connection.close()
    return name(connection)


async def null_pooled_async():
    from psycopg_pool import AsyncNullConnectionPool

    async with AsyncNullConnectionPool(open=False) as pool, pool.connection():
        return ""


async def asgi(scope, receive, send):
    if scope["type"] != "http":
        return
    try:
        if scope["path"] == "/nothing":
            text = ""
        elif scope["path"] == "/null_pooled":
            text = await null_pooled_async()
        elif scope["path"] == "/hurried":
            text = await connect(**{"timeout" if DRIVER == "asyncpg" else "connect_timeout": 1})
        elif scope["path"] == "/impatient":
            text = await asyncio.wait_for(once_async(), 0.2)
        else:
            text = await once_async() if "async" in DRIVER else once(None)
        status = 200
    except Exception as error:
        status, text = 500, f"{name(error)}: {error}"
    await send({"type": "http.response.start", "status": status, "headers": []})
    await send({"type": "http.response.body", "body": text.encode()})
