"""Memory and spool space are put to use again once they are free."""

import subprocess
from contextlib import ExitStack

from websockets.sync.client import connect

from tests.e2e.apps.actions import BLOCK
from tests.e2e.helpers.clients import MEGABYTE, blocks, digest, head, read_head
from tests.server import PATIENCE, eventually

ECHO = """
@route
async def echo(scope, receive, send):
    await receive()
    await send({"type": "websocket.accept"})
    while (message := await receive())["type"] == "websocket.receive":
        await send(message | {"type": "websocket.send"})
"""


def resident_bytes(pid):
    return 1024 * int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)]))


def test_reply_that_found_the_spool_full_is_spooled_when_there_is_room(serve_wsgi, journal):
    server = serve_wsgi("--workers", 1, "--threads", 4, "--max-spool-size", "64M")
    # An upload counts against the quota until its request is over, and this one fills the half
    # that replies may use.
    size = 32 * MEGABYTE
    server.connect(head("POST", "/hold", f"Content-Length: {size}") + bytes(size))
    journal.wait("held")
    with read_head(server.begin("/blocks?count=200", receive_buffer=4096)) as slow:
        # By the end of a longer reply, the other has long been stuck.
        assert len(server.get("/blocks?count=1000").content) == 1000 * BLOCK
        assert journal.find("made") == ["1000"]

        journal.add("release")

        assert journal.wait("made", 2) == "200"
        assert digest(slow.read(BLOCK)) == digest(blocks(1))


def test_websocket_does_not_keep_the_memory_of_a_large_message(serve_asgi):
    server = serve_asgi("--workers", 1, code=ECHO)
    [front] = server.pids("forebay-front")
    before, large, count = resident_bytes(front), blocks(128), 16

    with ExitStack() as stack:
        for _ in range(count):
            websocket = stack.enter_context(
                connect(f"ws://127.0.0.1:{server.port}/echo", proxy=None, max_size=None)
            )
            for message in (large, b"small"):
                websocket.send(message)
                assert digest(websocket.recv(PATIENCE)) == digest(message)

        eventually(lambda: resident_bytes(front) - before < count * len(large) / 2)


def test_messages_around_large_ones_are_not_lost(serve_asgi):
    server = serve_asgi(code=ECHO)
    messages = [bytes([number]) * size for number in range(100) for size in (40_000, 1, 5000)]

    url = f"ws://127.0.0.1:{server.port}/echo"
    with connect(url, proxy=None, max_queue=None) as websocket:
        for message in messages:
            websocket.send([message[:35_000], message[35_000:]] if message[0] % 2 else message)

        assert all(websocket.recv(PATIENCE) == message for message in messages)
