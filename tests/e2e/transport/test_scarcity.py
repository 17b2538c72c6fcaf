"""A lack of disk space or descriptors degrades service, and never ends it."""

import resource
from functools import partial

from tests.e2e.helpers.clients import (
    MEGABYTE,
    ONE_THREAD,
    blocks,
    digest,
    head,
    read_head,
    read_reply,
    read_until_closed,
)
from tests.e2e.helpers.monitoring import ADMIN, metrics, wait_for_status


def limit(kind, value):
    return {"preexec_fn": partial(resource.setrlimit, kind, (value, value))}


def test_full_disk_refuses_only_the_upload_that_does_not_fit(serve_wsgi, journal):
    server = serve_wsgi(**limit(resource.RLIMIT_FSIZE, 8 * MEGABYTE))
    fits = bytes(MEGABYTE)

    assert server.request("POST", "/digest", content=fits * 10).status_code == 503
    assert not journal.find("reading")
    assert server.request("POST", "/digest", content=fits).content == digest(fits)
    server.wait_for_log("TMPDIR")


def test_reply_that_cannot_be_spooled_still_arrives_intact(serve_wsgi):
    server = serve_wsgi(**limit(resource.RLIMIT_FSIZE, 8 * MEGABYTE))

    with read_head(server.begin("/blocks?count=600")) as reply:
        server.wait_for_log("cannot spool")

        assert digest(reply.read()) == digest(blocks(600))


def test_spool_leaves_no_file_behind(serve_wsgi, journal, tmp_path):
    spool = tmp_path / "spool"
    spool.mkdir()
    server = serve_wsgi(env={"TMPDIR": str(spool)})

    server.connect(head("POST", "/hold", f"Content-Length: {MEGABYTE}") + bytes(MEGABYTE))

    journal.wait("held")
    assert list(spool.iterdir()) == []


def test_oldest_idle_connection_makes_way_when_descriptors_run_short(serve_each, journal):
    server = serve_each("--workers", 1, "--threads", 2, **limit(resource.RLIMIT_NOFILE, 100))
    busy = server.begin("/hold")
    journal.wait("held")

    idle = []
    for _ in range(150):
        idle.append(server.begin("/pid"))
        assert read_reply(idle[-1])[0] == 200
    journal.add("release")

    assert read_until_closed(idle[0]) == b""
    assert read_reply(busy) == (200, b"released")
    server.wait_for_log("ulimit -n")


def test_status_tells_of_descriptors_as_they_fill_and_run_out(serve_asgi):
    server = serve_asgi(*ADMIN, "--workers", 1, **limit(resource.RLIMIT_NOFILE, 400))
    # These wait for a body, so they cannot make way and cost the app nothing.
    upload = head("POST", "/digest", "Content-Length: 1")
    held = [server.connect(upload) for _ in range(240)]

    busy = wait_for_status(server, lambda it: it["nearest_limit"] == "descriptors")
    wait_for_status(server, lambda it: it["saturation"] >= 0.8)
    held += [server.connect(upload) for _ in range(70)]
    full = wait_for_status(server, lambda it: "new connections wait" in it["summary"])

    assert busy["max_connections"] == 300
    assert (full["bottleneck"], "ulimit -n" in full["summary"]) == ("descriptors", True)
    assert server.command("status").stdout.startswith("The bottleneck is file descriptors")
    found = metrics(server)
    assert found['bottleneck{cause="descriptors"}'] == 1
    assert found["saturation"] >= 1


def test_worker_out_of_descriptors_fails_only_the_request_that_needs_one(serve_wsgi):
    server = serve_wsgi(
        *ONE_THREAD,
        code="""
        from contextlib import suppress

        leaked = []

        @action
        def leak():
            with suppress(OSError):
                while True:
                    leaked.append(open(os.devnull))

        @action
        def recover():
            while leaked:
                leaked.pop().close()
            return os.getpid()
        """,
        **limit(resource.RLIMIT_NOFILE, 100),
    )
    worker, body = server.get("/pid").json(), blocks(16)
    server.get("/leak")

    assert server.request("POST", "/digest", content=body).status_code == 500
    assert server.get("/recover").json() == worker
    assert server.request("POST", "/digest", content=body).content == digest(body)
    server.wait_for_log("ulimit -n")


def test_reload_works_while_connections_want_every_descriptor(serve_each, journal):
    server = serve_each("--workers", 1, "--threads", 8, **limit(resource.RLIMIT_NOFILE, 64))
    worker = server.get("/pid").content
    held = [server.begin("/hold") for _ in range(60)]
    server.wait_for_log("out of descriptors")

    assert server.command("reload").returncode == 0
    journal.add("release")

    for connection in held:
        assert read_reply(connection) == (200, b"released")
        connection.close()
    assert server.get("/pid").content != worker
    assert "cannot link" not in server.log()
