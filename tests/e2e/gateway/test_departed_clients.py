"""What is left of a request when its client has gone and the app has not asked."""

import socket

import pytest

from tests.e2e.helpers.clients import (
    EVENT_SOURCE,
    ONE_THREAD,
    head,
    read_head,
    read_reply,
    read_until_closed,
)

HANDSHAKE = (
    "Upgrade: websocket",
    "Connection: Upgrade",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
)

IDLE = """
import asyncio
from starlette.responses import StreamingResponse

async def wait_for_ever():
    try:
        journal.add("idle")
        await asyncio.Event().wait()
    finally:
        journal.add("ended")

@route
async def stream(scope, receive, send, kind="text/event-stream"):
    async def events():
        yield "data: first\\n\\n"
        await wait_for_ever()
    await StreamingResponse(events(), media_type=kind)(scope, receive, send)

@route
async def push(scope, receive, send):
    await send({"type": "websocket.accept"})
    await wait_for_ever()

@route
async def tidy(scope, receive, send):
    await start(send, [(b"content-type", b"text/event-stream")])
    while (await receive())["type"] != "http.disconnect":
        pass
    journal.add("noticed")
    await journal.until("release")
    journal.add("tidied")
"""


@pytest.mark.parametrize("has_left", [False, True], ids=["stays", "leaves"])
@pytest.mark.parametrize(
    "opening",
    [
        head("GET", "/stream", EVENT_SOURCE),
        head("HEAD", "/stream"),
        head("GET", "/push", *HANDSHAKE),
    ],
    ids=["events", "head", "websocket"],
)
def test_stop_ends_an_idle_stream_before_lifespan_shutdown(serve_asgi, journal, opening, has_left):
    server = serve_asgi("--workers", 1, code=IDLE)
    connection = server.connect(opening)
    journal.wait("idle")
    connection.recv(4096)
    if has_left:
        connection.close()

    assert server.stop() == 0
    assert [line.split()[0] for line in journal.lines()[-2:]] == ["ended", "shutdown"]
    assert "failed" not in server.log()


def test_stop_ends_any_idle_stream_whose_client_has_left(serve_asgi, journal):
    server = serve_asgi("--workers", 1, code=IDLE)
    connection = server.begin("/stream?kind=text/plain")
    journal.wait("idle")
    connection.shutdown(socket.SHUT_WR)

    assert server.stop() == 0
    assert [line.split()[0] for line in journal.lines()[-2:]] == ["ended", "shutdown"]


def test_idle_event_stream_loses_its_socket_and_task_with_its_client(serve_asgi, journal):
    connection = serve_asgi(code=IDLE).begin("/stream")
    journal.wait("idle")

    connection.shutdown(socket.SHUT_WR)

    assert read_until_closed(connection).endswith(b"data: first\n\n\r\n")
    journal.wait("ended")


def test_app_that_has_noticed_the_departure_is_not_cancelled(serve_asgi, journal):
    server = serve_asgi("--workers", 1, code=IDLE)
    with server.begin("/tidy") as connection:
        read_head(connection).close()
    journal.wait("noticed")
    # These leave later, so once they have been cancelled the first one's turn has passed.
    for count in (1, 2):
        with server.begin("/stream"):
            journal.wait("idle", count)
        journal.wait("ended", count)

    journal.add("release")

    journal.wait("tidied")


def test_request_that_waits_with_a_fin_behind_a_blocked_worker_is_dropped(serve_each, journal):
    server = serve_each(*ONE_THREAD, "--queue-timeout", 100)
    server.begin("/work?name=slow&stall=1")
    journal.wait("stalled")

    departed = server.begin("/work?name=departed")
    departed.shutdown(socket.SHUT_WR)
    assert read_reply(departed)[0] == 503
    journal.add("release")

    assert server.get("/work?name=next").status_code == 200
    assert journal.find("started") == ["slow", "next"]


@pytest.mark.parametrize("path", ["/hold", "/halves"])
def test_half_closed_connection_with_nothing_to_carry_is_closed(serve_each, journal, path):
    connection = serve_each("--io-timeout", 1).begin(path)
    journal.wait("held")

    connection.shutdown(socket.SHUT_WR)

    assert not read_until_closed(connection).endswith(b"0\r\n\r\n")


@pytest.mark.parametrize(("method", "status"), [("HEAD", "200 OK"), ("GET", "204 No Content")])
def test_endless_write_of_a_body_that_is_thrown_away_is_stopped(serve_wsgi, method, status):
    code = f"""
        import time
        from tests.e2e.apps.wsgi import ROUTES

        def endless(environ, start_response):
            write = start_response({status!r}, [])
            while True:
                write(b"more")
                time.sleep(0.01)

        ROUTES["endless"] = endless
    """
    server = serve_wsgi(*ONE_THREAD, code=code)
    read_head(server.begin("/endless", method), method).close()

    assert read_reply(server.begin("/pid"))[0] == 200
    assert "failed" not in server.log()
