"""WebSockets in a WSGI app, through Flask-Sock and a real client."""

import ssl

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.e2e.helpers.clients import MEGABYTE, blocks
from tests.e2e.helpers.releases import kill, reload
from tests.server import PATIENCE

APP = """
from flask import Flask, request
from flask_sock import Sock

app = Flask(__name__)
sock = Sock(app)

@app.before_request
def check():
    if "deny" in request.args:
        return "who are you?", 401

@sock.route("/echo")
def echo(ws):
    journal.add("accepted", os.getpid())
    try:
        while True:
            ws.send(ws.receive())
    finally:
        journal.add("closed", int(ws.close_reason))

@sock.route("/brief")
def brief(ws):
    ws.send("last words")
    ws.close(4001, "done")

@sock.route("/fail")
def fail(ws):
    raise LookupError("as scripted")

@sock.route("/mute")
def mute(ws):
    ws.sock.send = len
    ws.receive()

@app.get("/plain")
def plain():
    return {"has_socket": "gunicorn.socket" in request.environ}
"""


@pytest.fixture(params=["wsgi", "gevent"])
def serve_sock(serve_wsgi, request):
    return lambda *options: serve_wsgi("--interface", request.param, *options, code=APP)


def open_socket(server, path, **options):
    url = server.url.replace("http", "ws") + path
    return connect(url, open_timeout=PATIENCE, max_size=None, proxy=None, **options)


def close_code(websocket):
    with pytest.raises(ConnectionClosed) as caught:
        websocket.recv(PATIENCE)
    return caught.value.rcvd and caught.value.rcvd.code


@pytest.mark.parametrize("is_secure", [False, True])
def test_messages_pass_both_ways(serve_sock, authority, journal, is_secure):
    server = serve_sock(*authority.options) if is_secure else serve_sock()
    # This client reads and writes from two threads, and TLS 1.3's session tickets can hang that.
    context = authority.context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2

    with open_socket(server, "/echo", ssl=context if is_secure else None) as websocket:
        for message in ("héllo", b"", blocks(16)):
            websocket.send(message)
            assert websocket.recv(PATIENCE) == message
        assert server.get("/plain").json() == {"has_socket": False}
        websocket.close(4000)

    assert journal.wait("closed") == "4000"
    assert server.stop() == 0
    assert "error" not in server.log()


def test_conversation_that_is_over_at_once_is_delivered(serve_sock):
    server = serve_sock()

    for _ in range(30):
        with open_socket(server, "/brief") as websocket:
            assert (websocket.recv(PATIENCE), close_code(websocket)) == ("last words", 4001)


def test_clients_close_is_answered_though_the_library_does_not(serve_sock):
    with open_socket(serve_sock(), "/mute") as websocket:
        websocket.close()

    assert websocket.close_code == 1000


def test_app_may_refuse_with_an_ordinary_reply(serve_sock):
    with pytest.raises(InvalidStatus) as caught:
        open_socket(serve_sock(), "/echo?deny")

    assert (caught.value.response.status_code, caught.value.response.body) == (401, b"who are you?")


def test_socket_outlasts_the_timeout_and_its_thread_ends_with_its_client(serve_sock, journal):
    server = serve_sock("--timeout", 1)

    with open_socket(server, "/echo") as websocket:
        with pytest.raises(TimeoutError):
            websocket.recv(1.5)
        websocket.send("still here")
        assert websocket.recv(PATIENCE) == "still here"
        websocket.socket.shutdown(2)
        journal.wait("closed")

    assert "timed out" not in server.log()


def test_client_is_told_why_it_ends(serve_sock, journal):
    server = serve_sock()
    with open_socket(server, "/fail") as websocket:
        assert close_code(websocket) == 1011
    endings = [
        (1012, lambda _: reload(server)),
        (1011, lambda worker: kill(server, [worker])),
        (1001, lambda _: server.process.terminate()),
    ]

    for count, (code, end) in enumerate(endings, start=1):
        with open_socket(server, "/echo") as websocket:
            end(int(journal.wait("accepted", count)))
            assert close_code(websocket) == code

    assert server.wait() == 0
    assert len(journal.find("closed")) == 2


@pytest.mark.parametrize("pieces", [1, 17])
def test_oversized_message_closes_its_socket_alone(shared, pieces):
    server = shared("wsgi", code=APP)

    with open_socket(server, "/echo") as bystander, open_socket(server, "/echo") as websocket:
        with pytest.raises(ConnectionClosed) as caught:
            websocket.send([bytes(17 * MEGABYTE // pieces)] * pieces)
            websocket.recv(PATIENCE)
        assert caught.value.rcvd.code == 1009
        bystander.send("hello")
        assert bystander.recv(PATIENCE) == "hello"
