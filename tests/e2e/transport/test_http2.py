"""HTTP/2, with TLS and without."""

import json
import os
import subprocess
from contextlib import suppress

import pytest
from h2.errors import ErrorCodes
from h2.exceptions import StreamClosedError
from h2.settings import SettingCodes
from hyperframe.frame import Frame, GoAwayFrame

from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.clients import ENDLESS, ONE_THREAD, blocks, digest, read_until_closed
from tests.e2e.helpers.http2 import Http2
from tests.e2e.helpers.parking import DONE, NOT_YET, one_interface, park, parked, wait_for_requests
from tests.e2e.helpers.releases import kill
from tests.server import PATIENCE, eventually


def frames(data):
    while len(data) >= 9:
        frame, length = Frame.parse_frame_header(memoryview(data[:9]))
        frame.parse_body(memoryview(data[9 : 9 + length]))
        yield frame
        data = data[9 + length :]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_app_gets_one_cookie_header_and_a_host(serve_mirror, authority, scheme):
    if scheme == "https":
        connection = authority.secure(serve_mirror(*authority.options).connect(), "http/1.1", "h2")
    else:
        connection = serve_mirror().connect()
    with connection:
        client = Http2(connection)
        cookies = [("cookie", f"c{number}=1") for number in range(150)]
        number = client.begin("/a%20b?c", *cookies, method="POST", has_body=True)
        client.send(number, b"no length")
        stream = client.finish(number)

    assert (
        json.loads(stream.body).items()
        >= {
            "version": "2",
            "scheme": scheme,
            "host": "test",
            "path": "/a b",
            "query": "c",
            "cookies": ["; ".join(value for _, value in cookies)],
            "body": "no length",
        }.items()
    )
    assert "date" in stream.headers


@one_interface
def test_preface_may_come_a_byte_at_a_time(shared, interface):
    class Trickle:
        def __init__(self, connection):
            self.recv, self._connection = connection.recv, connection

        def sendall(self, data):
            for byte in data:
                self._connection.send(bytes([byte]))

    assert Http2(Trickle(shared(interface).connect())).get("/pid").status == 200


def test_streams_are_independent(serve_each, journal):
    client, body = Http2(serve_each().connect()), blocks(40)
    held = client.begin("/halves")
    client.wait(lambda: client.streams[held].body == b"first")
    download = client.begin("/blocks?count=40")
    upload = client.begin("/digest", ("expect", "100-continue"), method="POST", has_body=True)
    client.wait(lambda: client.streams[upload].interim == ["100"])
    client.send(upload, body)

    assert (client.finish(download).body, client.finish(upload).body) == (body, digest(body))
    journal.add("release")
    assert client.finish(held).body == b"firstsecond"


def test_heads_are_fit_for_the_protocol(serve_script, script):
    old = [("Connection", "close"), ("Keep-Alive", "5"), ("Upgrade", "x"), ("Content-Length", "4")]
    script.set("/page", Reply(200, "page", old))
    script.set("/empty", Reply(204))
    script.set("/broken", Reply(fault="raise"))
    client = Http2(serve_script().connect())

    for method, body in (("GET", b"page"), ("HEAD", b"")):
        stream = client.get("/page", method=method)
        assert (stream.body, stream.headers["content-length"]) == (body, "4")
        assert stream.headers.keys() == {":status", "content-length", "date"}
    assert "content-length" not in client.get("/empty").headers
    broken = client.get("/broken", method="HEAD")
    assert (broken.status, broken.body) == (500, b"")


def test_cut_off_reply_resets_only_its_stream(serve_each, journal):
    server = serve_each()
    client = Http2(server.connect())
    number = client.begin("/halves")
    client.wait(lambda: client.streams[number].body)

    kill(server, [int(journal.wait("held"))])

    stream = client.finish(number)
    assert (stream.is_complete, stream.reset) == (False, ErrorCodes.INTERNAL_ERROR)
    assert client.get("/pid").status == 200


@pytest.mark.parametrize("code", [ErrorCodes.NO_ERROR, ErrorCodes.CANCEL])
def test_upload_that_is_reset_never_looks_complete(serve_each, journal, interface, code):
    client = Http2(serve_each().connect())
    number = client.begin("/digest", method="POST", has_body=True)
    client.send(number, blocks(8), is_last=False)

    client.protocol.reset_stream(number, code)

    assert client.get("/pid").status == 200
    if interface == "asgi":
        journal.wait("disconnected")
    assert not journal.find("complete")


def test_stalled_upload_is_reset(serve_each, journal, interface):
    client = Http2(serve_each("--io-timeout", 0.5).connect())
    number = client.begin("/digest", method="POST", has_body=True)

    assert client.finish(number).reset == ErrorCodes.CANCEL
    if interface == "asgi":
        journal.wait("disconnected")


HASTY = """
import asyncio

@route
async def hasty(scope, receive, send, status):
    await receive()
    listener = asyncio.ensure_future(receive())
    await asyncio.sleep(0.05)
    await reply(send, b"" if status == "204" else b"done", int(status))
    await listener

@route
async def deaf(scope, receive, send):
    await asyncio.Event().wait()
"""


def test_reply_ends_although_the_app_was_waiting_for_more_of_the_upload(shared):
    client = Http2(shared("asgi", code=HASTY).connect())
    numbers = [
        client.begin(f"/hasty?status={it}", method="POST", has_body=True) for it in (200, 204)
    ]
    for number in numbers:
        client.send(number, b"a start", is_last=False)

    streams = list(map(client.finish, numbers))

    assert [(it.status, it.is_complete) for it in streams] == [(200, True), (204, True)]


def test_unread_uploads_are_bounded_over_all_connections(serve_asgi):
    server, body = serve_asgi("--memory-limit", "200M", code=HASTY), blocks(4)

    for client in [Http2(server.connect()) for _ in range(2)]:
        assert client.get("/pid").status == 200
        for _ in range(240):
            with suppress(StreamClosedError):
                client.send(
                    client.begin("/deaf", method="POST", has_body=True), body, is_last=False
                )

    server.wait_for_log("buffers for clients fill their share of the memory limit")
    assert server.get("/pid").status_code == 200


def test_unread_uploads_starve_no_other(serve_asgi, journal):
    client, body = Http2(serve_asgi().connect()), blocks(10)
    assert client.get("/pid").status == 200
    for _ in range(20):
        client.send(client.begin("/digest?after=go", method="POST", has_body=True), blocks(4))

    client.send(number := client.begin("/digest", method="POST", has_body=True), body)

    assert client.finish(number).body == digest(body)


@pytest.mark.parametrize(("limit", "status"), [("1G", "200"), ("1M", "413")])
def test_curl_gets_a_reply_that_comes_before_its_upload_ends(
    serve_each, program, authority, tmp_path, limit, status
):
    server = serve_each(*authority.options, "--max-body-size", limit)
    (tmp_path / "upload").write_bytes(blocks(100))
    command = [program("curl"), "--http2", "--noproxy", "*", "--cacert", authority.cafile, "-sS"]
    command += ["-o", os.devnull, "-w", "%{http_code}", "--data-binary", f"@{tmp_path}/upload"]

    for path in ("/pid", "/header?name=a&value=b") * 2:
        assert (
            subprocess.check_output([*command, server.url + path], text=True, timeout=PATIENCE)
            == status
        )


@one_interface
def test_connection_is_not_idle_while_its_reply_is_on_the_way(serve_each):
    server = serve_each("--keep-alive", 0.1)
    client = Http2(server.connect(receive_buffer=4096))
    client.protocol.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 2**20})
    number = client.begin("/blocks?count=4")
    client.wait(lambda: client.streams[number].body)

    for _ in range(3):
        idle = Http2(server.connect())
        idle.get("/pid")
        idle.wait(lambda idle=idle: idle.is_closed)
        client.protocol.ping(bytes(8))
        client.flush()

    assert client.finish(number).body == blocks(4)


@one_interface
def test_new_connections_are_served_during_the_drain_delay(serve_each):
    server = serve_each("--drain-delay", 60)
    server.process.terminate()
    server.wait_for_log("serving for another 60s")
    client = Http2(server.connect())

    assert [client.get("/pid").status, client.get("/pid").status, client.goaway] == [200, 200, None]


def test_reset_stops_an_endless_reply(serve_each, journal):
    client = Http2(serve_each().connect())
    number = client.begin(f"/blocks?count={ENDLESS}&kind=text/event-stream")
    client.wait(lambda: client.streams[number].body)

    client.reset(number)

    assert int(journal.wait("made")) < ENDLESS


def test_closed_window_holds_no_thread_and_ends_at_the_io_timeout(serve_wsgi, journal):
    server = serve_wsgi(*ONE_THREAD, "--io-timeout", 2)
    client = Http2(server.connect())
    number = client.begin("/blocks?count=200")
    client.stalled.add(number)

    assert journal.wait("made") == "200"
    assert client.finish(number).reset == ErrorCodes.CANCEL
    assert client.get("/pid").status == 200
    server.wait_for_log("closed a stream: it moved under 1 KB/s")


def test_parked_stream_is_answered_and_a_reset_one_is_forgotten(serve_script, script):
    server = serve_script()
    script.set("/order", park())
    script.set("/result", NOT_YET)
    client = Http2(server.connect())
    kept, dropped = client.begin("/order"), client.begin("/order")
    wait_for_requests(script, "/order", 2)

    client.reset(dropped)
    eventually(lambda: len(parked(server)) == 1)
    script.set("/result", DONE)

    assert client.finish(kept).body == b"done"


@one_interface
def test_bad_requests_cost_only_their_stream(serve_each):
    server = serve_each("--max-body-size", "1K", "--max-header-size", "48K")
    client = Http2(server.connect())
    large = client.begin("/digest", ("content-length", "2000"), method="POST", has_body=True)

    assert client.finish(large).status == 413
    assert client.get("/pid", ("x-large", "a" * 50_000)).status == 431
    assert client.get("/pid", *[("a", "")] * 1001).status == 431
    assert client.get("/pid", ("host", "a/b")).status == 400
    server.wait_for_log("got 431: its head is larger than --max-header-size", 2)
    assert client.get("/pid").status == 200


@one_interface
@pytest.mark.parametrize("batch", [1, 5000], ids=["paced", "at once"])
def test_flood_of_resets_closes_its_connection_alone(serve_each, batch):
    server = serve_each()
    flood, bystander = Http2(server.connect()), Http2(server.connect())

    with suppress(ConnectionError):
        for count in range(1, 5001):
            flood.protocol.reset_stream(flood.begin("/pid", flush=False), ErrorCodes.CANCEL)
            if count % batch == 0:
                flood.flush()

    goaways = [it for it in frames(read_until_closed(flood.socket)) if isinstance(it, GoAwayFrame)]
    assert goaways[-1].error_code == ErrorCodes.ENHANCE_YOUR_CALM
    assert bystander.get("/pid").status == 200
    server.wait_for_log("closed an HTTP/2 connection from 127.0.0.1")


@one_interface
def test_connection_that_never_opens_a_stream_is_closed(serve_each):
    server = serve_each("--header-timeout", 1)
    half_a_preface, client = server.connect(b"PRI * HTTP/2.0\r\n"), Http2(server.connect())

    client.wait(lambda: client.is_closed)

    assert client.goaway == ErrorCodes.NO_ERROR
    assert b"HTTP" not in read_until_closed(half_a_preface)


@one_interface
def test_idle_connection_gets_goaway(serve_each):
    client = Http2(serve_each("--keep-alive", 0.2).connect())
    assert client.get("/pid").status == 200

    client.wait(lambda: client.is_closed)

    assert client.goaway == ErrorCodes.NO_ERROR


def test_stop_lets_open_streams_finish(serve_each, journal):
    server = serve_each()
    client = Http2(server.connect())
    client.begin("/hold")
    journal.wait("held")

    server.process.terminate()
    server.wait_for_log("stopping on SIGTERM")
    journal.add("release")

    received = list(frames(read_until_closed(client.socket)))
    assert b"released" in [getattr(frame, "data", b"") for frame in received]
    assert {it.error_code for it in received if isinstance(it, GoAwayFrame)} == {0}
    assert server.wait() == 0
