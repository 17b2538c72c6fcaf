"""Streamed answers at a stop or a reload, under a cap, and when their clients leave."""

import signal
from http.client import IncompleteRead

import pytest

from tests.e2e.helpers.clients import EVENT_SOURCE, head, read_head, reset
from tests.e2e.helpers.stuck import PATIENT
from tests.server import eventually

TOKENS = {
    "wsgi": """
    from tests.e2e.apps.wsgi import ROUTES

    def tokens(environ, start_response):
        start_response("200 OK", [("Content-Type", "text/event-stream")])
        yield b"first"
        journal.wait("release")
        yield b"second"

    ROUTES["tokens"] = tokens
    """,
    "asgi": """
    @route
    async def tokens(scope, receive, send):
        await start(send, [(b"content-type", b"text/event-stream")])
        await write(send, b"first")
        await journal.until("release")
        await write(send, b"second", more=False)
    """,
}


def open_stream(server, method="GET", *headers):
    reply = read_head(server.connect(head(method, "/tokens", *headers)))
    assert reply.read(5) == b"first"
    return reply


@pytest.mark.parametrize("command", [["stop"], ["reload", "--force"]], ids=["stop", "forced"])
def test_only_a_stream_that_a_browser_resumes_ends_early(serve_each, interface, journal, command):
    server = serve_each(*PATIENT, code=TOKENS[interface])
    answers = [open_stream(server, "POST", EVENT_SOURCE), open_stream(server, "GET")]
    resumable = open_stream(server, "GET", "Accept: */*, Text/Event-Stream;q=0.9")

    with server.in_background(*command) as result:
        if command == ["stop"]:
            server.wait_for_log("cut off 1 stream whose clients can reconnect: GET /tokens")
            with pytest.raises((IncompleteRead, ConnectionResetError)):
                resumable.read()
        else:
            eventually(lambda: "draining" in server.command("status").stdout, server.log)
        journal.add("release")
        assert [answer.read() for answer in answers] == [b"second"] * 2

    assert result.returncode == 0


def test_ctrl_c_waits_for_no_event_stream(serve_each, interface):
    server = serve_each(*PATIENT, code=TOKENS[interface])

    with open_stream(server, "POST"):
        server.process.send_signal(signal.SIGINT)

        assert server.wait() == 0
    assert "cut off 1 request: POST /tokens" in server.log()


def test_open_streams_leave_their_place_under_max_concurrency(serve_each, interface, journal):
    server = serve_each("--max-concurrency", 2, code=TOKENS[interface])
    streams = [open_stream(server) for _ in range(6)]

    assert server.get("/pid").status_code == 200
    for _ in range(3):
        server.begin("/hold")
    journal.wait("held", 2)
    eventually(lambda: "1 queued" in server.command("status").stdout, server.log)
    assert len(journal.find("held")) == 2
    journal.add("release")
    assert {stream.read() for stream in streams} == {b"second"}


STARLETTE = """
import asyncio
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response, StreamingResponse

def tidy():
    return BackgroundTask(journal.add, "tidied")

@route
async def stream(scope, receive, send, pause):
    async def chunks():
        journal.add("begun")
        while True:
            yield b"data: x\\n\\n"
            await asyncio.sleep(float(pause))
    kind = "text/event-stream"
    await StreamingResponse(chunks(), media_type=kind, background=tidy())(scope, receive, send)

@route
async def late(scope, receive, send, kind):
    journal.add("begun")
    while (await receive())["type"] != "http.disconnect":
        pass
    await asyncio.sleep(0.1)
    scope["extensions"] = {}
    reply = FileResponse(sys.executable) if kind == "file" else Response("done")
    reply.background = tidy()
    await reply(scope, receive, send)
"""


@pytest.mark.parametrize(
    "path", ["/stream?pause=0", "/stream?pause=99", "/late?kind=file", "/late?kind=plain"]
)
def test_starlette_runs_a_background_task_when_the_client_has_left(serve_asgi, journal, path):
    server = serve_asgi(code=STARLETTE)
    connection = server.begin(path)
    journal.wait("begun")

    reset(connection)

    journal.wait("tidied")
    assert "Traceback" not in server.log()
