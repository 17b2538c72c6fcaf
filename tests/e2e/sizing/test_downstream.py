"""What the status says when the app waits for something behind it."""

from tests.e2e.helpers.clients import head
from tests.e2e.helpers.monitoring import ADMIN, status, wait_for_status

LOCKED = """
import time
from concurrent.futures import ThreadPoolExecutor

database = ThreadPoolExecutor(1)

@action
def query():
    database.submit(time.sleep, 0.1).result()
"""


def test_full_database_under_max_concurrency_invites_no_replicas(serve_wsgi):
    options = ("--workers", 1, "--threads", "auto", "--max-concurrency", 8)
    server = serve_wsgi(*ADMIN, *options, code=LOCKED)
    for _ in range(10):
        server.get("/query")

    for _ in range(800):
        server.begin("/query")

    server.wait_for_log("GET /query limited to")
    found = wait_for_status(server, lambda it: it["bottleneck"] == "downstream")
    assert found["saturation"] < 0.7


def test_slow_readers_are_not_taken_for_a_database(serve_asgi):
    server = serve_asgi(*ADMIN, "--workers", 1, "--queue-timeout", 1)
    assert server.get("/blocks?count=1").status_code == 200

    for _ in range(8):
        server.begin("/blocks?count=1000", receive_buffer=4096)
    began = wait_for_status(server, lambda it: it["requests"]["running"] == 8)["uptime_seconds"]

    found = wait_for_status(server, lambda it: it["uptime_seconds"] > began + 5)
    assert (found["bottleneck"], found["requests"]["running"]) == ("none", 8)


def test_service_that_hangs_is_named_although_its_uploads_were_slow(serve_asgi, journal):
    code = """
    import asyncio
    async def app(scope, receive, send):
        assert scope["type"] == "http"
        journal.add("entered")
        while (await receive())["more_body"]:
            pass
        await asyncio.sleep(60)
    """
    server = serve_asgi(*ADMIN, "--workers", 1, "--queue-timeout", 4, code=code)
    uploads = [server.connect(head("POST", "/", "Content-Length: 2") + b"a") for _ in range(8)]
    journal.wait("entered", 8)
    began = status(server)["uptime_seconds"]
    assert (
        wait_for_status(server, lambda it: it["uptime_seconds"] > began + 3)["bottleneck"] == "none"
    )

    for upload in uploads:
        upload.sendall(b"b")

    wait_for_status(server, lambda it: it["bottleneck"] == "downstream")


def test_database_that_hangs_is_named_and_invites_no_replicas(serve_wsgi, journal):
    server = serve_wsgi(*ADMIN, "--max-concurrency", 4)
    for _ in range(10):
        server.get("/work")

    for _ in range(20):
        server.begin("/work?stall=1")

    found = wait_for_status(server, lambda it: it["bottleneck"] == "downstream")
    assert found["saturation"] < 0.7
    wait_for_status(server, lambda it: "4 requests to GET /work have run" in it["summary"])
    assert sum(worker["running"] for worker in found["workers"]) == found["requests"]["running"]
    journal.add("release")
    wait_for_status(server, lambda it: it["summary"].startswith("Healthy"))
