"""The front keeps what it holds for clients within a quarter of the memory limit."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.e2e.helpers.clients import MEGABYTE, blocks, digest, head, read_head, read_reply
from tests.e2e.helpers.monitoring import ADMIN, metrics, status, wait_for_status
from tests.server import PATIENCE, eventually

LIMITED = (*ADMIN, "--workers", 1, "--memory-limit", "160M")
BUDGET = 40 * MEGABYTE
CAUSE = "buffers for clients fill their share of the memory limit"
TCP_TABLE = Path("/proc/net/tcp")
SIZES = """
@route
async def sizes(scope, receive, send):
    await receive()
    await send({"type": "websocket.accept"})
    while (message := await receive())["type"] == "websocket.receive":
        await send({"type": "websocket.send", "text": str(len(message.pop("bytes")))})
"""
LARGE = blocks(8)
DOWNLOAD = {
    "wsgi": """
from tests.e2e.apps.actions import block

def app(environ, start_response):
    start_response("200 OK", [])
    return [b"".join(map(block, range(8)))]
""",
    "asgi": """
from tests.e2e.apps.actions import block

async def app(scope, receive, send):
    body = b"".join(map(block, range(8)))
    headers = [(b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
""",
}
HUNGRY = """
@action
def hungry(size):
    held = [b"x" * int(size) for _ in range(100_000_000 // int(size))]
    kept.append(b"x" * int(size))
    return os.getpid()

kept = []
"""


def resident_bytes(pid):
    return 1024 * int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)]))


def peak_bytes(pid):
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def bytes_in_sockets(server):
    """What the kernel holds on the server's side of its connections."""
    rows = map(str.split, TCP_TABLE.read_text().splitlines())
    queues = (row[4].split(":") for row in rows if row[1].endswith(f":{server.port:04X}"))
    return sum(int(unsent, 16) + int(unread, 16) for unsent, unread in queues)


def front_of(server):
    """Its pid, and its size before any load."""
    assert server.get("/pid").status_code == 200
    wait_for_status(server, lambda it: it["buffers"]["limit_bytes"] == BUDGET)
    [pid] = server.pids("forebay-front")
    return pid, resident_bytes(pid)


def begin_uploads(server, count, body):
    """Each lacks its last byte."""
    uploads = [server.connect() for _ in range(count)]
    for upload in uploads:
        with suppress(ConnectionError):
            upload.sendall(head("POST", "/digest", f"Content-Length: {len(body)}") + body[:-1])
    return uploads


def test_large_uploads_are_spooled_sooner_and_all_arrive(serve_wsgi):
    server, body = serve_wsgi(*LIMITED), blocks(4)[:240_000]
    front, before = front_of(server)

    uploads = begin_uploads(server, 400, body)

    for upload in uploads:
        upload.sendall(body[-1:])
        assert read_reply(upload) == (200, digest(body))
    assert peak_bytes(front) - before < 1.5 * BUDGET


def test_full_budget_refuses_large_requests_serves_small_ones_and_says_so(serve_wsgi):
    server, body = serve_wsgi(*LIMITED), bytes(60_000)
    front, before = front_of(server)

    uploads = begin_uploads(server, 600, body)
    found = wait_for_status(server, lambda it: "are refused" in it["summary"])
    refused = server.request("POST", "/digest", content=body)

    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert server.request("POST", "/digest", content=iter([body])).status_code == 503
    assert server.get("/blocks?count=100").status_code == 503
    assert server.request("POST", "/digest", content=b"small").content == digest(b"small")
    assert server.get("/blocks?count=1").content == blocks(1)
    assert (found["bottleneck"], found["saturation"] >= 1) == ("buffers", True)
    assert metrics(server)['requests_shed_total{reason="buffers_full"}'] > 0
    server.wait_for_log(CAUSE)
    assert server.log().count(CAUSE) <= 40

    for upload in uploads:
        upload.close()

    eventually(lambda: server.get("/pid") and resident_bytes(front) - before < BUDGET / 3)
    assert server.request("POST", "/digest", content=body).content == digest(body)


def test_slow_readers_stay_within_the_budget(serve_asgi):
    server = serve_asgi(*LIMITED)
    front, before = front_of(server)

    readers = [server.begin("/blocks?count=1000", receive_buffer=4096) for _ in range(200)]
    server.wait_for_log(CAUSE)
    for reader in readers:
        with suppress(ConnectionError):
            reader.recv(1)

    assert server.get("/pid").status_code == 200
    assert peak_bytes(front) - before < 1.5 * BUDGET


def test_replies_that_would_overfill_the_budget_go_by_the_spool(serve_app, interface):
    server = serve_app(interface, *LIMITED, code=DOWNLOAD[interface])
    front_of(server)

    readers = []
    for _ in range(4 * BUDGET // len(LARGE)):
        # With loopback's own segments, the kernel would hold every reply.
        readers.append(server.begin("/download", receive_buffer=32 * 1024, segment_size=1400))
        assert readers[-1].recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"

    assert status(server)["buffers"]["used_bytes"] < 0.75 * BUDGET
    # The first of them must leave room for many more.
    wait_for_status(server, lambda it: it["buffers"]["used_bytes"] < 0.4 * BUDGET)
    assert server.get("/download").content == LARGE
    assert all(read_reply(reader) == (200, LARGE) for reader in readers)


@pytest.mark.skipif(not TCP_TABLE.exists(), reason="it needs Linux's table of sockets")
@pytest.mark.linux("only there is the kernel's buffer limited")
def test_unread_replies_do_not_pile_up_in_the_kernel(serve_wsgi):
    server = serve_wsgi(*LIMITED, code=DOWNLOAD["wsgi"])
    front_of(server)

    readers = []
    for _ in range(3 * BUDGET // len(LARGE)):
        readers.append(server.begin("/download", receive_buffer=32 * 1024))
        assert readers[-1].recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"

    assert bytes_in_sockets(server) < BUDGET
    assert all(read_reply(reader) == (200, LARGE) for reader in readers)


def queue_uploads(serve_asgi, journal, lengths, *options):
    """All are let in, behind a request that is held, before any has sent its body."""
    server = serve_asgi(*LIMITED, "--max-concurrency", 1, "--queue-timeout", "1h", *options)
    front_of(server)
    holder = server.begin("/hold")
    journal.wait("held")
    uploads = [server.connect(head("POST", "/digest", f"Content-Length: {it}")) for it in lengths]
    wait_for_status(server, lambda it: it["requests"]["queued"] == len(uploads))
    return server, holder, uploads


@pytest.mark.skipif(not TCP_TABLE.exists(), reason="other kernels take less of an upload")
def test_uploads_that_wait_go_by_the_spool_and_arrive_whole(serve_asgi, journal):
    # Spooled whole, all but a byte, or only in part.
    lengths = [100_000, 100_001] * 195 + [len(LARGE)] * 10
    server, _holder, uploads = queue_uploads(serve_asgi, journal, lengths)

    for batch in range(0, len(uploads), 50):
        for upload in uploads[batch : batch + 50]:
            upload.sendall(LARGE[:100_000])
        eventually(lambda: bytes_in_sockets(server) < 0.6 * BUDGET)
    journal.add("release")

    def finish(upload, length):
        upload.sendall(LARGE[100_000:length])
        return read_reply(upload)

    # The order in which they connected need not be that in which they were queued.
    with ThreadPoolExecutor(len(uploads)) as pool:
        replies = list(pool.map(finish, uploads, lengths))
    assert replies == [(200, digest(LARGE[:length])) for length in lengths]


@pytest.mark.skipif(not TCP_TABLE.exists(), reason="other kernels take less of an upload")
def test_uploads_with_no_room_in_the_spool_are_cut_off_but_not_all(serve_asgi, journal):
    body = bytes(110_000)
    server, _holder, uploads = queue_uploads(
        serve_asgi, journal, [len(body)] * 800, "--max-spool-size", "64K"
    )

    for upload in uploads:
        with suppress(ConnectionError):
            upload.sendall(body)
    server.wait_for_log(CAUSE)
    eventually(lambda: bytes_in_sockets(server) < 1.5 * BUDGET)
    journal.add("release")
    wait_for_status(server, lambda it: it["requests"]["total"] > len(uploads) + 1)

    # Were they taken for clients who left, the newest would go first, and overtake all the rest.
    shed = {name: count for name, count in metrics(server).items() if "_shed_" in name and count}
    assert list(shed) == ['requests_shed_total{reason="buffers_full"}']
    assert sum(shed.values()) < len(uploads) - 100


@pytest.mark.slow
def test_stalled_uploads_make_way_long_before_the_io_timeout(serve_wsgi):
    server, body = serve_wsgi(*LIMITED, "--io-timeout", "1h"), bytes(60_000)
    front_of(server)

    first, *_others = begin_uploads(server, 600, body)

    with read_head(first) as reply:
        assert (reply.status, reply.headers["retry-after"]) == (503, "1")
    assert not [name for name in metrics(server) if 'status="499"' in name]
    eventually(lambda: server.request("POST", "/digest", content=body).status_code == 200)


@pytest.mark.parametrize("frames", [1, 32])
def test_large_messages_take_turns_and_all_arrive(serve_asgi, frames):
    server, size = serve_asgi(*LIMITED, code=SIZES), 4 * MEGABYTE
    front, before = front_of(server)
    message = bytes(size) if frames == 1 else [bytes(size // frames)] * frames

    def converse(_):
        with connect(f"ws://127.0.0.1:{server.port}/sizes", proxy=None) as websocket:
            for each in (message, b"small", message):
                websocket.send(each)
            return [int(websocket.recv(PATIENCE)) for _ in range(3)]

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(converse, range(20))) == [[size, 5, size]] * 20
    assert peak_bytes(front) - before < 2 * BUDGET


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="it needs a RAM file system")
@pytest.mark.linux("it spools to tmpfs")
def test_spool_in_memory_counts_against_the_budget(serve_wsgi, journal):
    server, body = serve_wsgi(*LIMITED, env={"TMPDIR": "/dev/shm"}), bytes(20 * MEGABYTE)
    front_of(server)

    server.connect(head("POST", "/hold", f"Content-Length: {len(body)}") + body)
    journal.wait("held")

    assert status(server)["buffers"]["used_bytes"] > len(body)
    assert server.request("POST", "/digest", content=body).status_code == 503
    server.wait_for_log("TMPDIR is in memory")


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="it needs a RAM file system")
@pytest.mark.linux("it spools to tmpfs")
def test_upload_that_a_spool_in_memory_can_never_hold_gets_413(serve_wsgi):
    server = serve_wsgi(*LIMITED, env={"TMPDIR": "/dev/shm"})
    front_of(server)

    for body in (bytes(BUDGET), iter([bytes(MEGABYTE)] * 40)):
        reply = server.request("POST", "/digest", content=body)

        assert (reply.status_code, reply.headers.get("Retry-After")) == (413, None)


@pytest.mark.slow
@pytest.mark.parametrize("size", [2000, 10_000_000])
@pytest.mark.linux("it is glibc that hoards memory and is trimmed")
def test_worker_gives_back_what_the_app_has_freed(serve_wsgi, size):
    server = serve_wsgi("--workers", 1, "--threads", 2, code=HUNGRY)
    worker = server.get("/pid").json()
    before = resident_bytes(worker)

    for _ in range(2):
        assert server.get(f"/hungry?size={size}").json() == worker

    eventually(lambda: resident_bytes(worker) - before < 30 * MEGABYTE)
