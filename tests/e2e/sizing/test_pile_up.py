"""Requests that all begin to compute at once are run in turn, and only until they are done."""

import json
import time

import pytest

from tests.e2e.helpers.clients import read_reply
from tests.server import eventually

pytestmark = pytest.mark.skipif(
    not hasattr(time, "pthread_getcpuclockid"), reason="needs the CPU clocks of threads"
)

CROWD = 24
APP = f"""
import threading, time

everyone = threading.Barrier({CROWD})

@action
def turn():
    return round(sys.getswitchinterval(), 4)

@action
def report(seconds):
    before, end = turn(), time.thread_time() + float(seconds)
    everyone.wait()
    while turn() == before and time.thread_time() < end:
        sum(range(1000))
    return turn()
"""


def turns_seen(server, seconds):
    connections = [server.begin(f"/report?seconds={seconds}") for _ in range(CROWD)]
    return {json.loads(read_reply(connection)[-1]) for connection in connections}


def test_turns_are_long_during_a_pile_up_and_usual_after_it(serve_wsgi):
    server = serve_wsgi("--workers", 1, "--threads", "auto", code=APP)

    assert max(turns_seen(server, seconds=1)) > 1

    server.wait_for_log("requests in turn: all are computing")
    eventually(lambda: server.get("/turn").json() == 0.005, server.log)


@pytest.mark.parametrize(
    ("threads", "code", "turn"),
    [
        (CROWD, "", 0.005),
        ("auto", "sys.setswitchinterval(0.01)", 0.01),
        ("auto", "threading.Thread(target=threading.Event().wait, daemon=True).start()", 0.005),
    ],
    ids=["exact-threads", "own-interval", "own-thread"],
)
def test_what_the_user_has_chosen_is_left_alone(serve_wsgi, threads, code, turn):
    server = serve_wsgi("--workers", 1, "--threads", threads, code=APP + code)

    assert turns_seen(server, seconds=0.08) == {turn}
    assert "in turn" not in server.log()
