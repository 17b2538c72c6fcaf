"""WebSockets, with a real client."""

import os
import signal

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.e2e.helpers.clients import MEGABYTE, blocks, digest, head, read_head
from tests.server import PATIENCE

LARGEST_MESSAGE = 16 * MEGABYTE

APP = """
ACCEPT = {"type": "websocket.accept"}

@route
async def echo(scope, receive, send):
    await receive()
    await send(ACCEPT)
    journal.add("accepted", os.getpid())
    while (message := await receive())["type"] == "websocket.receive":
        await send(message | {"type": "websocket.send"})
    journal.add("closed", message["code"], message["reason"])

@route
async def close(scope, receive, send, reason):
    await send(ACCEPT)
    await send({"type": "websocket.send", "text": "last words"})
    await send({"type": "websocket.close", "code": 4001, "reason": reason})

@route
async def leave(scope, receive, send, error=""):
    await send(ACCEPT)
    if error:
        raise LookupError(error)

@route
async def fail(scope, receive, send):
    raise LookupError

@route
async def deny(scope, receive, send):
    assert "websocket.http.response" in scope["extensions"]
    kind = "websocket.http.response"
    await send({"type": f"{kind}.start", "status": 401, "headers": [(b"x-why", b"token")]})
    await send({"type": f"{kind}.body", "body": b"who ", "more_body": True})
    await send({"type": f"{kind}.body", "body": b"are you?"})

@route
async def flood(scope, receive, send):
    await send(ACCEPT)
    try:
        for sent in range(1024):
            await send({"type": "websocket.send", "bytes": bytes(65536)})
    finally:
        journal.add("sent", sent * 65536)
"""


@pytest.fixture
def server(serve_asgi):
    return serve_asgi("--workers", 1, "--graceful-timeout", "10m", code=APP)


def open_socket(server, path):
    url = server.url.replace("http", "ws") + path
    return connect(url, proxy=None, open_timeout=PATIENCE, max_size=None)


def handshake(path):
    upgrade = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"]
    return head("GET", path, *upgrade, "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==")


def read_close(websocket):
    with pytest.raises(ConnectionClosed) as closed:
        websocket.recv(PATIENCE)
    return closed.value.rcvd


def test_clients_code_and_reason_reach_the_app(server, journal):
    with open_socket(server, "/echo") as websocket:
        websocket.close(4000, "going home")

    assert journal.wait("closed") == "4000 going home"


@pytest.mark.parametrize(
    ("reason", "sent"),
    [("adi\xf3s", "adi\xf3s"), ("\xe9" * 99, "\xe9" * 61)],
    ids=["short", "long"],
)
def test_apps_code_and_reason_follow_its_last_message(server, reason, sent):
    with open_socket(server, f"/close?reason={reason}") as websocket:
        assert websocket.recv(PATIENCE) == "last words"
        close = read_close(websocket)

    assert (close.code, close.reason) == (4001, sent)


@pytest.mark.parametrize(("path", "code"), [("/leave", 1000), ("/leave?error=oops", 1011)])
def test_app_that_ends_without_closing_gets_a_fitting_code(server, path, code):
    with open_socket(server, path) as websocket:
        assert read_close(websocket).code == code


def test_worker_crash_closes_with_1011(server, journal):
    with open_socket(server, "/echo") as websocket:
        os.kill(int(journal.wait("accepted")), signal.SIGKILL)

        assert read_close(websocket).code == 1011


def test_stop_closes_with_1001_and_tells_the_app_before_shutdown(server, journal):
    with open_socket(server, "/echo") as websocket:
        server.process.terminate()

        assert read_close(websocket).code == 1001
    assert server.wait() == 0
    closed, shutdown = journal.lines()[-2:]
    assert closed.startswith("closed 1001")
    assert shutdown.startswith("shutdown")


def test_denial_is_an_ordinary_reply(server):
    with read_head(server.connect(handshake("/deny"))) as reply:
        assert (reply.status, reply.getheader("x-why")) == (401, "token")
        assert reply.read() == b"who are you?"


def test_exception_before_accepting_gets_500(server):
    with pytest.raises(InvalidStatus) as refused:
        open_socket(server, "/fail")

    assert refused.value.response.status_code == 500


def test_ping_is_answered_while_the_event_loop_is_blocked(server, journal):
    with open_socket(server, "/echo") as websocket:
        server.begin("/work?stall=1")
        journal.wait("stalled")

        assert websocket.ping().wait(PATIENCE / 2)


def test_messages_of_every_size_and_width_keep_their_order(server):
    messages = ["", b"", "plain", "\xe9", "\u20ac" * 100_000, "\U0001f30a" * 100_000, b"\xff"]

    with open_socket(server, "/echo") as websocket:
        for message in messages:
            websocket.send(message)

        assert [websocket.recv(PATIENCE) for _ in messages] == messages


def test_message_past_the_size_limit_closes_with_1009(server, journal):
    largest = blocks(256)
    assert len(largest) == LARGEST_MESSAGE

    with open_socket(server, "/echo") as websocket:
        websocket.send(largest)
        assert digest(websocket.recv(PATIENCE)) == digest(largest)
        with pytest.raises(ConnectionClosed) as closed:
            websocket.send([largest, b"!"])
            websocket.recv(PATIENCE)

    assert closed.value.rcvd.code == 1009
    assert journal.wait("closed").startswith("1009")
    server.wait_for_log("with 1009")


def test_app_is_held_back_by_a_client_that_does_not_read(serve_asgi, journal):
    server = serve_asgi("--io-timeout", "500ms", code=APP)

    server.connect(handshake("/flood"))

    assert int(journal.wait("sent")) < 32 * MEGABYTE
