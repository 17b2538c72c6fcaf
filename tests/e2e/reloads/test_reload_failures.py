"""A reload that fails, hangs or is interrupted changes nothing."""

import os
import signal
from pathlib import Path

import pytest

from tests.e2e.helpers.clients import read_reply
from tests.e2e.helpers.releases import (
    GATE,
    PRELOAD_OR_NOT,
    holders,
    in_background,
    kill,
    release,
    reload,
    running,
    under_load,
    wait_for_release,
    wait_until_gone,
)
from tests.server import eventually

# The code, and what the command must say about it.
BROKEN_IMPORTS = {
    "import missing_module": ["Traceback", "main.py", "missing_module"],
    "def (": ["main.py", "SyntaxError"],
    "sys.exit('no settings')": ["no settings"],
    "sys.exit(0)": ["exit"],
    "import ctypes, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
    "ctypes.string_at(0)": ["SIGSEGV"],
}
FAILING_LIFESPAN = """
async def app(scope, receive, send):
    await receive()
    await send({"type": "lifespan.startup.failed", "message": "no database"})
"""


def assert_fails_and_changes_nothing(server, *words):
    before = set(server.pids())

    result = server.command("reload")

    assert result.returncode == 3, result.stderr
    assert [word for word in words if word not in result.stderr] == [], result.stderr
    assert running(server) == "old"
    eventually(lambda: set(server.pids()) == before, server.log)


@pytest.mark.parametrize(
    ("interface", "preload"), [("wsgi", "--preload"), ("asgi", "--no-preload")]
)
def test_broken_import_is_reported_and_a_later_reload_works(
    serve_each, write_app, interface, preload
):
    server = serve_each("--workers", 2, preload, code=release("old"))

    with under_load(server, clients=1) as replies:
        for code, words in BROKEN_IMPORTS.items():
            write_app(interface, release("broken", code))
            assert_fails_and_changes_nothing(server, *words)

    assert set(replies) == {"old"}
    write_app(interface, release("new"))
    reload(server)
    assert running(server) == "new"


@pytest.mark.parametrize("preload", PRELOAD_OR_NOT)
def test_failed_lifespan_start_up_fails_the_reload(serve_asgi, write_app, preload):
    server = serve_asgi("--workers", 2, preload, code=release("old"))
    write_app("asgi", FAILING_LIFESPAN)

    assert_fails_and_changes_nothing(server, "no database")

    write_app("asgi", release("new"))
    reload(server)
    assert running(server) == "new"


def test_failing_post_fork_hook_fails_the_reload(serve_wsgi, write_app, write):
    write("forebay.toml", '[hooks]\npost-fork = "main:connect"')
    server = serve_wsgi(code=release("old", "def connect(): pass"))
    write_app("wsgi", release("broken", "def connect(): raise OSError('no database')"))

    assert_fails_and_changes_nothing(server, "Traceback", "OSError: no database")

    write_app("wsgi", release("new", "def connect(): pass"))
    reload(server)
    assert running(server) == "new"


def test_one_worker_of_several_that_cannot_start_fails_the_reload(serve_wsgi, write_app):
    """The first to import it succeeds, and must serve nobody."""
    server = serve_wsgi("--workers", 2, "--no-preload", code=release("old"))
    write_app("wsgi", release("broken", "os.mkdir('lock')"))

    with under_load(server, clients=1) as replies:
        assert_fails_and_changes_nothing(server, "FileExistsError")

    assert set(replies) == {"old"}


def test_failure_after_hup_is_logged_once_and_kept_from_clients(serve_wsgi, write_app):
    server = serve_wsgi("--workers", 2, "--no-preload", code=release("old"))
    write_app("wsgi", "raise LookupError('secret'.upper())")

    server.process.send_signal(signal.SIGHUP)

    server.wait_for_log("LookupError: SECRET")
    assert running(server) == "old"
    assert server.stop() == 0
    assert server.log().count("LookupError: SECRET") == 1


def test_worker_killed_after_a_failed_reload_is_forked_from_the_old_code(serve_wsgi, write_app):
    server = serve_wsgi("--workers", 1, "--preload", code=release("old"))
    worker = server.get("/pid").json()
    write_app("wsgi", "import missing_module")
    assert server.command("reload").returncode == 3

    kill(server, [worker])

    assert running(server) == "old"


def test_second_reload_supersedes_one_that_hangs_and_both_callers_succeed(
    serve_wsgi, write_app, journal
):
    server = serve_wsgi(code=release("old"))
    write_app("wsgi", release("hung", GATE))
    with in_background(reload, server) as first:
        hung = int(journal.wait("importing"))
        write_app("wsgi", release("new"))

        reload(server)

        first.result()
    assert running(server) == "new"
    wait_until_gone(server, [hung])


def test_both_callers_hear_that_a_superseding_reload_failed(serve_wsgi, write_app, journal):
    server = serve_wsgi(code=release("old"))
    write_app("wsgi", release("hung", GATE))
    with in_background(server.command, "reload") as first:
        journal.wait("importing")
        write_app("wsgi", "import missing_module")

        results = [server.command("reload"), first.result()]

    assert [(each.returncode, "missing_module" in each.stderr) for each in results] == [
        (3, True)
    ] * 2
    assert running(server) == "old"


def test_term_during_a_reload_stops_cleanly(serve_wsgi, write_app, journal):
    server = serve_wsgi("--graceful-timeout", "10m", code=release("old"))
    unfinished = server.begin("/hold")
    journal.wait("held")
    write_app("wsgi", release("hung", GATE))
    with in_background(server.command, "reload") as command:
        journal.wait("importing")

        server.process.terminate()

        assert command.result().returncode == 1
    journal.add("release")
    assert read_reply(unfinished) == (200, b"released")
    assert server.wait() == 0
    assert server.pids() == []


def test_term_waits_for_a_request_of_the_generation_before(serve_wsgi, journal):
    server = serve_wsgi("--graceful-timeout", "10m")
    unfinished = server.begin("/hold")
    journal.wait("held")
    reload(server)

    server.process.terminate()
    server.wait_for_log("stopping")
    journal.add("release")

    assert read_reply(unfinished) == (200, b"released")
    assert server.wait() == 0
    assert server.pids() == []


def test_reload_outlives_the_old_workers_and_the_front(serve_wsgi, write_app, journal):
    server = serve_wsgi("--preload", code=release("old"))
    old = holders(server)
    write_app("wsgi", release("new", GATE))
    server.process.send_signal(signal.SIGHUP)
    journal.wait("importing")

    kill(server, server.pids("forebay-worker") + server.pids("forebay-front"))
    assert running(server) == "old"
    journal.add("go")

    wait_for_release(server, "new")
    wait_until_gone(server, old)


def test_worker_that_dies_unnoticed_just_before_it_takes_over_is_replaced(
    serve_wsgi, write, write_app, journal
):
    write("forebay.toml", '[hooks]\npost-fork = "main:hook"')
    server = serve_wsgi("--workers", 2, "--preload", code=release("old", "def hook(): pass"))
    old = holders(server)
    hook = """
    def hook():
        journal.add("forked", os.getpid())
        journal.wait(f"go-{os.getpid()}")
    """
    write_app("wsgi", release("new", hook))
    server.process.send_signal(signal.SIGHUP)
    first, second = int(journal.wait("forked", 1)), int(journal.wait("forked", 2))
    [template] = set(server.pids("forebay-app")) - old
    journal.add(f"go-{first}")
    # It is ready once its main thread waits for the front.
    eventually(lambda: "unix_stream" in Path(f"/proc/{first}/wchan").read_text())

    # Only its parent can tell the supervisor how it ended.
    os.kill(template, signal.SIGSTOP)
    kill(server, [first])
    journal.add(f"go-{second}")
    server.wait_for_log("the new code is serving")
    os.kill(template, signal.SIGCONT)

    assert int(journal.wait("forked", 3)) not in (first, second)
