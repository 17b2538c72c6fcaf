"""The log tells an ASGI app's faults from its clients' departures, and explains a wait."""

import pytest

from tests.e2e.helpers.clients import read_head

FAULTS = """
import asyncio
from anyio import create_task_group

@route
async def cancelled(scope, receive, send):
    future = asyncio.Future()
    future.cancel()
    await future

async def endless(send):
    await start(send)
    while True:
        await write(send, bytes(65536))

async def wrap(function, *arguments):
    try:
        async with create_task_group() as group:
            group.start_soon(function, *arguments)
    except Exception as error:
        raise RuntimeError("the framework's own") from error

@route
async def wrapped(scope, receive, send):
    await wrap(wrap, endless, send)

@route
async def careless(scope, receive, send):
    try:
        await endless(send)
    finally:
        raise LookupError("in cleaning up")

@route
async def circular(scope, receive, send):
    error = LookupError("its own cause")
    raise error from error
"""


def test_cancellation_that_escapes_a_request_is_logged_with_its_traceback(serve_asgi):
    server = serve_asgi(code=FAULTS)

    assert server.get("/cancelled").status_code == 500
    server.wait_for_log("CancelledError")
    assert "await future" in server.log()


def test_cancellation_that_escapes_start_up_is_logged(serve_asgi):
    code = """
        import asyncio

        async def app(scope, receive, send):
            await receive()
            raise asyncio.CancelledError
    """

    serve_asgi(code=code).wait_for_log("CancelledError")


@pytest.mark.parametrize(
    ("path", "line"),
    [("/wrapped", "GET /wrapped ended early"), ("/careless", "GET /careless failed")],
)
def test_only_an_error_caused_by_a_departure_counts_as_one(serve_asgi, path, line):
    server = serve_asgi("--log-level", "debug", code=FAULTS)

    with server.begin(path) as connection:
        read_head(connection).close()

    server.wait_for_log(line)


def test_error_that_is_its_own_cause_is_logged(serve_asgi):
    server = serve_asgi(code=FAULTS)

    assert server.get("/circular").status_code == 500
    server.wait_for_log("GET /circular failed")


def test_wait_for_an_app_that_ignores_lifespan_is_explained(launch, write_app):
    code = """
        async def app(scope, receive, send):
            while (await receive())["type"] != "http.request":
                pass
    """
    server = launch(write_app("asgi", code), "--bind", "127.0.0.1:0")

    server.wait_for_log("still waiting for the app to answer lifespan.startup")
