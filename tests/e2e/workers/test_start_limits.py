"""A start that hangs is given up. The limits are minutes, so these servers have shorter ones."""

import sys

from tests.e2e.helpers.releases import kill
from tests.e2e.helpers.stuck import assert_shows, wait_for_event

HANGS_ONCE = """
def connect():
    journal.add("connecting", os.getpid())
    if len(journal.find("connecting")) == 2:
        journal.wait("never")
"""


def with_limit(name, seconds):
    patch = f"from forebay._supervisor.reloads import rollout; rollout.{name} = {seconds}"
    return (sys.executable, "-c", f"{patch}; from forebay._cli import main; main()")


def test_replacement_that_hangs_is_shown_and_tried_again(serve_each, write, journal):
    write("forebay.toml", '[hooks]\npost-fork = "main:connect"')
    server = serve_each(
        "--workers",
        1,
        code=HANGS_ONCE,
        command=with_limit("_START_FACTOR, rollout._LEAST_START_LIMIT", "0, 3"),
    )

    kill(server, [server.get("/pid").json()])

    assert server.get("/pid").json() == int(journal.wait("connecting", 3))
    assert_shows(wait_for_event(server, "was not ready within"), "connect")


def test_reload_that_hangs_fails_and_changes_nothing(serve_wsgi):
    server = serve_wsgi(code=HANGS_ONCE + "connect()", command=with_limit("_LONGEST_LOAD", 1))
    worker = server.get("/pid").json()

    result = server.command("reload")

    assert (result.returncode, "not ready within 1s" in result.stderr) == (3, True)
    assert server.get("/pid").json() == worker
