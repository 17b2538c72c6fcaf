"""`--slow-request`.

To show that a request is not reported, a test starts a slow one after it and waits for that.
"""

import re

import pytest
from websockets.sync.client import connect

from tests.e2e.helpers.clients import ENDLESS, digest, head, read_head, read_reply
from tests.e2e.helpers.stuck import assert_shows, log_events, unstick, wait_for_event
from tests.server import PATIENCE

SLOW = ("--slow-request", "500ms")

FASTAPI = """
import asyncio, fastapi

app = fastapi.FastAPI()

@app.middleware("http")
async def middleware(request, call_next):
    return await call_next(request)

@app.get("/figs")
def figs():
    journal.wait("release")

@app.get("/plums")
def plums():
    journal.wait("release")

@app.get("/pears")
async def pears():
    await journal.until("release")
"""

DJANGO = """
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import path

def figs(request):
    journal.wait("release")

def plums(request):
    journal.wait("release")

async def pears(request):
    await journal.until("release")

urlpatterns = [path(view.__name__, view) for view in (figs, plums, pears)]
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
app = get_asgi_application()
"""


def reported_before_a_later_request(server):
    server.begin("/hold")
    server.wait_for_log("GET /hold is slow")
    labels = re.findall(r"(\S+ /\S*) is slow", server.log())
    return labels[: labels.index("GET /hold")]


def test_warning_names_the_request_and_its_line_and_disturbs_nothing(serve_stuck, journal, way):
    server = serve_stuck(way.interface, *way.flags, *SLOW)
    connection = server.begin(f"{way.path}?name=secret", "POST")
    worker = journal.wait("stuck")

    event = wait_for_event(server, f"POST {way.path} is slow")
    unstick(server, journal)

    assert "warning" in event
    assert float(re.search(rf"([\d.]+)s old, in worker {worker}\b", event)[1]) >= 0.5
    assert_shows(event, way.route)
    assert ("blocks the event loop" in event) == (way.route == "blocking")
    assert ("GIL" in event) == (way.route == "hog")
    assert "secret" not in server.log()
    assert read_reply(connection)[0] == 200
    assert server.get("/pid").text == worker


def test_request_behind_a_blocked_loop_is_told_from_the_one_that_blocks(serve_stuck, journal):
    server = serve_stuck("asgi", "--slow-request", "2s")
    server.begin("/waiting")
    journal.wait("stuck")
    server.begin("/blocking")

    own, _, where = wait_for_event(server, "GET /waiting is slow").partition("loop is blocked")

    assert_shows(own, "waiting")
    assert_shows(where, "blocking")


@pytest.mark.parametrize("code", [FASTAPI, DJANGO], ids=["FastAPI", "Django"])
def test_each_request_of_a_framework_is_followed_to_its_own_view(serve_asgi, code):
    server = serve_asgi("--workers", 1, "--slow-request", "2s", code=code)
    views = ["figs", "plums", "pears"]

    for view in views:
        server.begin(f"/{view}")

    for view in views:
        event = wait_for_event(server, f"GET /{view} is slow")
        assert_shows(event, view)
        assert [name for name in views if name in event] == [view]


def test_route_is_reported_once_however_many_of_its_requests_are_slow(
    serve_stuck, journal, interface
):
    server = serve_stuck(interface, *SLOW)
    for _ in range(3):
        server.begin("/waiting")
    journal.wait("stuck", 3)
    server.wait_for_log("GET /waiting is slow")
    server.begin("/waiting")
    journal.wait("stuck", 4)

    assert reported_before_a_later_request(server) == ["GET /waiting"]


def test_reply_that_stalls_halfway_is_slow(serve_stuck, interface):
    server = serve_stuck(interface, *SLOW)

    server.begin("/halves")

    assert "in halves" in wait_for_event(server, "GET /halves is slow")


def test_zero_turns_it_off(serve_stuck):
    server = serve_stuck("wsgi", "--slow-request", 0, "--timeout", "1s")

    assert server.get("/waiting").status_code == 504

    server.wait_for_log("has timed out")
    assert not log_events(server, "is slow")


def test_event_stream_is_not_slow(serve_stuck, interface):
    code = {
        "wsgi": """
            from tests.e2e.apps.wsgi import ROUTES

            def events(environ, start_response):
                start_response("200 OK", [("Content-Type", "text/event-stream")])
                yield b"data: 1"
                journal.wait("release")

            ROUTES["events"] = events
            """,
        "asgi": """
            @route
            async def events(scope, receive, send):
                await start(send, [(b"content-type", b"text/event-stream")])
                await write(send, b"data: 1")
                await journal.until("release")
            """,
    }
    server = serve_stuck(interface, *SLOW, code=code[interface])

    with read_head(server.begin("/events")):
        assert reported_before_a_later_request(server) == []


def test_websocket_is_neither_slow_nor_timed_out(serve_stuck):
    server = serve_stuck(
        *("asgi", *SLOW, "--timeout", "1s"),
        code="""
        @route
        async def chat(scope, receive, send):
            await send({"type": "websocket.accept"})
            await journal.until("unstick")
        """,
    )

    with connect(f"ws://127.0.0.1:{server.port}/chat", proxy=None, open_timeout=PATIENCE):
        assert reported_before_a_later_request(server) == []
        server.wait_for_log("GET /hold has timed out")

    assert not log_events(server, "/chat")


def test_slow_upload_is_not_the_apps_fault(serve_stuck, journal, interface):
    server = serve_stuck(interface, *SLOW)
    upload = server.connect(head("POST", "/digest", "Content-Length: 2") + b"a")
    if interface == "asgi":
        journal.wait("reading")

    assert reported_before_a_later_request(server) == []

    upload.sendall(b"b")
    assert read_reply(upload) == (200, digest(b"ab"))


def test_slow_download_is_not_the_apps_fault(serve_stuck, interface):
    server = serve_stuck(interface, *SLOW, "--max-spool-size", "1M")

    with read_head(server.begin(f"/blocks?count={ENDLESS}", receive_buffer=4096)):
        # The buffers on the way fill while the first of these waits.
        server.begin("/waiting")
        server.wait_for_log("GET /waiting is slow")

        assert reported_before_a_later_request(server) == ["GET /waiting"]


def test_time_in_the_queue_does_not_count(serve_stuck, journal):
    server = serve_stuck("wsgi", "--threads", 1, *SLOW)
    server.begin("/waiting")
    journal.wait("stuck")
    queued = server.begin("/pid")
    server.wait_for_log("GET /waiting is slow")
    unstick(server, journal)
    read_reply(queued)

    assert reported_before_a_later_request(server) == ["GET /waiting"]
