"""Replacing workers by request count, age and memory; and the hooks around a worker's life."""

import itertools

import pytest

from tests.e2e.helpers.clients import read_reply
from tests.e2e.helpers.releases import PRELOAD_OR_NOT, release, running, under_load, wait_until_gone
from tests.server import eventually

HOOKS = """
[hooks]
post-fork = "main:post_fork"
worker-exit = "main:worker_exit"
"""
# Tests may define `start_up`, which a worker runs before it is ready.
APP = """
import atexit, time

ballast = []
atexit.register(lambda: journal.add("atexit", os.getpid()))

def start_up():
    pass

def post_fork():
    journal.add("post-fork", os.getpid())
    start_up()

def worker_exit():
    journal.add("worker-exit", os.getpid())

@action
def grow():
    ballast.append(b"x" * (80 << 20))
"""
LIMITS = {"--max-requests": 20, "--max-worker-age": "500ms", "--max-worker-memory": "64M"}


@pytest.fixture
def serve_hooked(serve_app, write):
    def start(interface, *arguments, code=""):
        write("forebay.toml", HOOKS)
        return serve_app(interface, *arguments, code=release("only", APP, code))

    return start


def pids_in(journal, word):
    return sorted(map(int, journal.find(word)))


@pytest.mark.parametrize(
    ("interface", "option"), [("wsgi", "--max-requests"), *(("asgi", option) for option in LIMITS)]
)
def test_worker_serves_until_its_replacement_is_ready_and_then_exits_in_order(
    serve_hooked, interface, journal, option
):
    code = """
        def start_up():
            if len(journal.find("post-fork")) > 1:
                journal.wait("go")
    """
    server = serve_hooked(
        interface, "--workers", 1, "--threads", 2, option, LIMITS[option], code=code
    )
    old = int(journal.wait("post-fork"))
    unfinished = server.begin("/hold")
    journal.wait("held")
    server.get("/grow")

    with under_load(server, clients=1) as replies:
        journal.wait("post-fork", 2)
        assert server.get("/pid").json() == old
        journal.add("go")
        eventually(lambda: server.get("/pid").json() != old, server.log)
        journal.add("release")
        assert read_reply(unfinished) == (200, b"released")
        wait_until_gone(server, [old])

    assert set(replies) == {"only"}
    ending = ["shutdown"] * (interface == "asgi") + ["worker-exit", "atexit"]
    life = [line.split()[0] for line in journal.lines() if line.endswith(f" {old}")]
    assert life[life.index("held") + 1 :] == ending
    server.wait_for_log(option)
    assert " error: " not in server.log()


def test_worker_is_kept_until_it_has_served_max_requests(serve_wsgi):
    server = serve_wsgi("--workers", 1, "--max-requests", 20)
    pids = []

    eventually(lambda: pids.append(server.get("/pid").json()) or len(set(pids)) == 2, server.log)

    assert pids.count(pids[0]) >= 20


@pytest.mark.parametrize(
    ("interface", "preload"), [("wsgi", "--no-preload"), ("asgi", "--preload")]
)
def test_workers_that_are_all_due_are_replaced_one_at_a_time(
    serve_hooked, interface, journal, preload
):
    code = """
        def start_up():
            time.sleep(0.15)  # long enough for a second start to overlap this one
            journal.add("started", os.getpid())
    """
    server = serve_hooked(interface, "--workers", 3, preload, "--max-worker-age", "1s", code=code)
    first = [int(journal.wait("post-fork", count)) for count in (1, 2, 3)]

    with under_load(server) as replies:
        wait_until_gone(server, first)

    assert set(replies) == {"only"}
    words = [line.split()[0] for line in journal.lines()]
    starts = [word for word in words if word in ("post-fork", "started")]
    assert starts[6:12] == ["post-fork", "started"] * 3
    changes = [{"started": 1, "worker-exit": -1}.get(word, 0) for word in words]
    alive = list(itertools.accumulate(changes))
    assert min(alive[alive.index(3) :]) == 3


def test_worker_that_cannot_be_replaced_is_not_retired(serve_wsgi, write_app):
    server = serve_wsgi("--workers", 1, "--no-preload", "--max-requests", 5, code=release("old"))
    worker = server.get("/pid").json()
    write_app("wsgi", "import missing_module")

    with under_load(server, clients=1) as replies:
        server.wait_for_log("a worker did not start", 2)
        assert server.get("/pid").json() == worker
        write_app("wsgi", release("new"))
        wait_until_gone(server, [worker])

    assert set(replies) <= {"old", "new"}
    assert running(server) == "new"


def test_memory_limit_below_a_fresh_workers_size_warns_and_does_not_churn(serve_hooked, journal):
    server = serve_hooked(
        "wsgi", "--workers", 1, "--no-preload", "--max-worker-memory", "32M", code="grow()"
    )

    def warnings():
        lines = server.log().splitlines()
        return [line for line in lines if "warning" in line and "--max-worker-memory" in line]

    with under_load(server, clients=1) as replies:
        eventually(warnings, server.log)
        count = len(replies)
        eventually(lambda: len(replies) > count + 300)

    assert len(journal.find("post-fork")) == 1
    assert len(warnings()) == 1


@pytest.mark.parametrize("preload", PRELOAD_OR_NOT)
def test_hooks_run_once_in_every_worker_and_never_in_the_template(
    serve_hooked, interface, journal, preload
):
    server = serve_hooked(interface, "--workers", 2, preload)
    workers = sorted(server.pids("forebay-worker"))

    assert (pids_in(journal, "post-fork"), pids_in(journal, "worker-exit")) == (workers, [])
    assert server.stop() == 0
    assert pids_in(journal, "worker-exit") == workers


def test_failing_exit_hook_is_logged_and_atexit_still_runs(serve_hooked, journal):
    server = serve_hooked("wsgi", code="def worker_exit(): raise OSError('no database')")
    worker = server.get("/pid").json()

    assert server.stop() == 0

    assert "OSError: no database" in server.log()
    assert worker in pids_in(journal, "atexit")


@pytest.mark.parametrize(
    ("hook", "target"), [("post-fork", "absent:connect"), ("worker-exit", "main:absent")]
)
def test_missing_hook_ends_the_start(launch, write, write_app, hook, target):
    write("forebay.toml", f'[hooks]\n{hook} = "{target}"')

    server = launch(write_app("wsgi"), "--bind", "127.0.0.1:0")

    assert server.wait() == 3
    assert "absent" in server.log()
    assert hook in server.log()
    assert "ready on" not in server.log()
