"""Nothing that an app does once it has replied holds up or damages that reply."""

import pytest
from websockets.sync.client import connect

from tests.e2e.helpers.clients import blocks, digest, head, read_head, read_reply
from tests.server import PATIENCE

AFTERWARDS = """
import asyncio
from tests.e2e.apps.actions import block

@route
async def accept(scope, receive, send):
    await reply(send, b"accepted")
    await journal.until("release")

@route
async def large(scope, receive, send, count):
    await reply(send, b"".join(map(block, range(int(count)))))
    os._exit(1)

@route
async def message(scope, receive, send):
    await send({"type": "websocket.accept"})
    await send({"type": "websocket.send", "bytes": b"".join(map(block, range(40)))})
    os._exit(1)

@route
async def watched(scope, receive, send):
    async def watch():
        while (await receive())["type"] != "http.disconnect":
            pass
        journal.add("disconnected")
    watcher = asyncio.create_task(watch())
    await asyncio.sleep(0)
    await reply(send, bytes(30_000_000))
    journal.add("sent")
    await watcher
"""


@pytest.mark.parametrize("size", [100_000, 20_000_000])
def test_unread_body_does_not_wait_for_a_background_task(shared, size):
    server = shared("asgi", code=AFTERWARDS)

    connection = server.connect(head("POST", "/accept", f"Content-Length: {size}") + bytes(size))
    assert read_reply(connection) == (200, b"accepted")
    connection.sendall(head("GET", "/pid"))

    assert read_reply(connection)[0] == 200


@pytest.mark.parametrize("count", [7, 300])
def test_large_reply_has_left_the_worker_when_send_returns(serve_asgi, count):
    server = serve_asgi(code=AFTERWARDS)

    assert digest(server.get(f"/large?count={count}").content) == digest(blocks(count))


def test_large_message_has_left_the_worker_when_send_returns(serve_asgi):
    server = serve_asgi(code=AFTERWARDS)

    with connect(f"ws://127.0.0.1:{server.port}/message", proxy=None, max_size=None) as websocket:
        assert digest(websocket.recv(PATIENCE)) == digest(blocks(40))


def test_disconnect_does_not_come_during_the_last_send(serve_asgi, journal):
    server = serve_asgi("--workers", 1, code=AFTERWARDS)

    with read_head(server.begin("/watched")) as reply:
        assert server.get("/pid").status_code == 200
        assert not journal.find("disconnected")
        assert len(reply.read()) == 30_000_000
    journal.wait("disconnected")


def test_last_send_returns_if_the_client_leaves_during_it(serve_asgi, journal):
    with serve_asgi(code=AFTERWARDS).begin("/watched") as connection:
        read_head(connection).close()

    journal.wait("sent")


def test_scratch_file_that_is_emptied_on_closing_is_sent_whole(serve_wsgi):
    code = """
        from tests.e2e.apps.actions import block

        class Scratch:
            def __init__(self):
                self.file = open("scratch", "w+b")
                self.file.writelines(map(block, range(300)))
                self.file.seek(0)
                self.read = self.file.read

            def close(self):
                self.file.truncate(0)
                self.file.close()

        def app(environ, start_response):
            start_response("200 OK", [])
            return environ["wsgi.file_wrapper"](Scratch())
    """

    assert digest(serve_wsgi(code=code).get("/").content) == digest(blocks(300))
