"""A reload stays within the memory limit, of which it plans to use 90%."""

import pytest

from bench.process_tree import pss_kb
from tests.e2e.helpers.clients import wait_for_the_front
from tests.e2e.helpers.releases import (
    GATE,
    holders,
    in_background,
    read_release,
    release,
    reload,
    repeating,
    running,
    under_load,
    wait_until_gone,
)
from tests.server import eventually, is_alive

pytestmark = pytest.mark.linux("its limits assume that shared pages are counted once")

# Each worker holds 80 MB of its own, and so weighs about 90.
HEAVY_WORKERS = {
    "--no-preload": "ballast = b'x' * (80 << 20)",
    "--preload": """
        ballast = []
        os.register_at_fork(after_in_child=lambda: ballast.append(b'x' * (80 << 20)))
    """,
}
# One copy fits, and two do not.
TIGHT = ("--workers", 1, "--memory-limit", "240M")
HEAVY_APP = "ballast = b'x' * (120 << 20)"
GROWTHS = {
    "at once": "ballast = b'x' * (300 << 20)",
    "without end": """
        import time

        ballast = []
        for _ in range(60):
            ballast.append(b'x' * (5 << 20))
            time.sleep(0.01)
        journal.wait("never")
    """,
}


def weighing(server):
    return repeating(lambda: pss_kb(server.process.pid) / 1024)


@pytest.mark.parametrize(
    ("interface", "preload"), [("wsgi", "--no-preload"), ("asgi", "--preload")]
)
def test_workers_roll_one_at_a_time_where_two_generations_do_not_fit(
    serve_each, write_app, interface, preload
):
    """Four workers fit, and five would pass 90%."""
    ballast = HEAVY_WORKERS[preload]
    server = serve_each(
        "--workers", 3, "--memory-limit", "460M", preload, code=release("old", ballast)
    )
    old = holders(server)
    write_app(interface, release("new", ballast))

    with under_load(server) as replies, weighing(server) as megabytes:
        reload(server)
        assert {running(server) for _ in range(6)} == {"new"}
        wait_until_gone(server, old)
        eventually(lambda: len(server.pids("forebay-worker")) == 3, server.log)

    assert set(replies) <= {"old", "new"}
    assert max(megabytes) <= 460, server.log()


def test_reload_is_refused_where_one_old_and_one_new_do_not_fit(serve_wsgi, write_app, journal):
    server = serve_wsgi(*TIGHT, code=release("old", HEAVY_APP))
    before = server.pids()
    write_app("wsgi", release("new", "journal.add('importing')", HEAVY_APP))

    result = server.command("reload")

    assert result.returncode == 1
    assert "--force" in result.stderr
    assert (running(server), server.pids()) == ("old", before)
    assert not journal.find("importing")


def test_forced_reload_stops_the_old_first_and_holds_requests(serve_wsgi, write_app, journal):
    server = serve_wsgi(*TIGHT, code=release("old", HEAVY_APP))
    old = holders(server)
    write_app("wsgi", release("new", GATE, HEAVY_APP))

    with under_load(server) as replies, in_background(reload, server, "--force") as command:
        journal.wait("importing")
        assert not any(map(is_alive, old))
        held = server.begin("/release")
        wait_for_the_front(server)
        journal.add("go")
        command.result()

    assert read_release(held) == "new"
    assert set(replies) <= {"old", "new"}


def test_forced_reload_into_broken_code_is_reported_and_can_be_repaired(serve_wsgi, write_app):
    server = serve_wsgi(*TIGHT, code=release("old", HEAVY_APP))
    write_app("wsgi", "import missing_module")

    result = server.command("reload", "--force")

    assert result.returncode == 3
    assert "missing_module" in result.stderr
    write_app("wsgi", release("new", HEAVY_APP))
    reload(server, "--force")
    assert running(server) == "new"


@pytest.mark.parametrize("growth", GROWTHS)
def test_new_code_that_is_far_bigger_is_given_up(serve_wsgi, write_app, growth):
    server = serve_wsgi(*TIGHT, code=release("old"))
    before = server.pids()
    write_app("wsgi", release("new", GROWTHS[growth]))

    result = server.command("reload")

    assert result.returncode == 1, result.stderr
    assert "memory" in result.stderr
    assert running(server) == "old"
    eventually(lambda: server.pids() == before, server.log)
