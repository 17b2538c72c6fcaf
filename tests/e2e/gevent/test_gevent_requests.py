"""Each request has a fresh greenlet, so nothing that it leaves there reaches the next."""

import pytest

from tests.e2e.helpers.greenlets import meet, stop_cleanly

ONE_LINK = ("--workers", 1, "--max-concurrency", 1)


def test_no_state_passes_to_the_next_request(serve_gevent):
    code = """
    from contextvars import ContextVar

    variable, local = ContextVar("variable", default=None), threading.local()

    @action
    def swap():
        tree = gevent.getcurrent().spawn_tree_locals
        found = [variable.get(), getattr(local, "user", None), tree.get("user")]
        variable.set("alice")
        local.user = tree["user"] = "alice"
        return found
    """
    server = serve_gevent(*ONE_LINK, code=code)

    assert [server.get("/swap").json() for _ in range(4)] == [[None] * 3] * 4


@pytest.mark.parametrize(
    "leak", ["gevent.Timeout(0.2).start()", "gevent.spawn_later(0.2, gevent.getcurrent().kill)"]
)
def test_what_is_thrown_at_an_ended_request_misses_the_next(serve_gevent, leak):
    code = f"""
    @action
    def leak():
        {leak}
        gevent.spawn_later(0.3, all_here.set)

    @action
    def outlast():
        return all_here.wait()
    """
    server = serve_gevent(*ONE_LINK, code=code)
    server.get("/leak")

    assert server.get("/outlast").json() is True


def test_a_link_to_the_greenlet_runs_when_the_request_ends(serve_gevent, journal):
    code = "action(lambda: gevent.getcurrent().link(lambda _: journal.add('cleaned')))"
    server = serve_gevent(*ONE_LINK, code=code)

    server.get("/<lambda>")

    journal.wait("cleaned")
    stop_cleanly(server)


def test_an_exit_in_a_spawned_greenlet_harms_no_request(serve_gevent):
    code = "action(lambda: [gevent.spawn_later(0.05, sys.exit, 3)] and os.getpid())"
    server = serve_gevent("--workers", 1, code=code)

    pid = server.get("/<lambda>").json()
    server.wait_for_log("SystemExit: 3")

    assert meet(server, 3) == {pid}
