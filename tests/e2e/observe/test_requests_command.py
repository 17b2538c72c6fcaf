"""`forebay requests`."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from forebay import _native
from tests.e2e.helpers.clients import read_reply, suspended, wait_for_the_front
from tests.e2e.helpers.stuck import assert_shows, unstick
from tests.server import eventually


def listing(server):
    result = server.command("requests")
    assert result.returncode == 0, result.stderr
    return result.stdout


def rows(text):
    """The state, the pid and the request."""
    return re.findall(r"^\d\S* +(\w+) +(\S+) +(.+)$", text, re.MULTILINE)


def test_finished_requests_are_not_listed(serve_each):
    server = serve_each()
    server.get("/pid")

    eventually(lambda: listing(server) == "no requests in flight\n")


def test_stuck_request_is_shown_with_its_line_and_not_disturbed(serve_stuck, journal, way):
    server = serve_stuck(way.interface, *way.flags)
    connection = server.begin(f"{way.path}?name=secret")
    worker = journal.wait("stuck")

    text = listing(server)
    unstick(server, journal)

    assert rows(text) == [("running", worker, f"GET {way.path}")]
    assert_shows(text, way.route)
    assert "secret" not in text
    assert read_reply(connection)[0] == 200


def test_oldest_comes_first_and_each_has_its_own_stack(serve_stuck, journal, interface):
    server = serve_stuck(interface, "--max-concurrency", 2)
    server.begin("/waiting")
    worker = journal.wait("stuck")
    server.begin("/hold", "POST")
    journal.wait("held")
    for path in ("/work?name=secret", "/pid"):
        server.begin(path)
        wait_for_the_front(server)

    text = listing(server)

    assert rows(text) == [
        ("running", worker, "GET /waiting"),
        ("running", worker, "POST /hold"),
        ("queued", "-", "GET /work"),
        ("queued", "-", "GET /pid"),
    ]
    functions = re.findall(r", in (waiting|hold)\n|/(\w+)\n", text)
    assert ["".join(found) for found in functions] == [
        *("waiting", "waiting", "hold", "hold", "work", "pid")
    ]
    assert "secret" not in text


def test_suspended_worker_does_not_hold_up_the_answer(serve_stuck, journal, interface):
    server = serve_stuck(interface)
    connection = server.begin("/waiting")
    worker = journal.wait("stuck")

    with suspended(int(worker)):
        text = listing(server)

    assert rows(text) == [("running", worker, "GET /waiting")]
    assert "does not answer" in text
    assert_shows(listing(server), "waiting")
    unstick(server, journal)
    assert read_reply(connection)[0] == 200


CHURN = """
import time

def descend(depth):
    return sum(it for it in [descend(depth - 1)]) if depth else 0

@action
def churn():
    # No other thread gets the GIL now, while this one makes and frees frames.
    journal.add("churning", os.getpid())
    sys.setswitchinterval(600)
    while not signalled:
        descend(300)
    sys.setswitchinterval(0.005)
    return os.getpid()

signalled = []
signal.signal(signal.SIGUSR2, lambda *_: signalled.append(True))
"""


@pytest.mark.linux("it signals one thread of the worker")
def test_dumps_of_a_busy_interpreter_do_not_crash_it(serve_wsgi, journal):
    server = serve_wsgi("--workers", 1, "--threads", 1, code="import signal" + CHURN)
    connection = server.begin("/churn")
    worker = int(journal.wait("churning"))
    eventually(lambda: "in descend" in listing(server))

    for thread in set(map(int, os.listdir(f"/proc/{worker}/task"))) - {worker}:
        for _ in range(200):
            _native.signal_thread(worker, thread, signal.SIGRTMAX - 3)
    eventually(lambda: not pending_signals(worker))
    os.kill(worker, signal.SIGUSR2)

    status, body = read_reply(connection)
    assert (status, int(body)) == (200, worker)


def pending_signals(pid):
    states = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return any(int(re.search(r"SigPnd:\s+(\w+)", state)[1], 16) for state in states)


SHOP = """
import flask, queue
app = flask.Flask(__name__)

def fetch():
    queue.Queue().get(timeout=60)

@app.get("/orders/<int:number>")
def order(number):
    fetch()

@app.get("/other")
def other():
    fetch()
"""


def test_equal_stacks_are_shown_once_with_the_apps_frames_first(serve, write):
    write("main.py", SHOP)
    server = serve("main:app", "--workers", 1, "--threads", 32)
    for path in [*(f"/orders/{number}" for number in range(30)), "/other"]:
        server.begin(path)

    def listed(*flags):
        return json.loads(server.command("requests", "--json", *flags).stdout)["requests"]

    eventually(lambda: sum("in wait" in (it["stack"] or "") for it in listed()) == 31)
    text = server.command("requests", "--route", "ORDERS").stdout

    assert re.findall(r"in (\w+)$", text, re.MULTILINE) == ["order", "fetch", "wait"], text
    assert "and 27 more of GET /orders/{n}" in text and "[1 frame in queue]" in text
    [other] = listed("--route", "/other")
    assert (other["request"], other["route"], other["state"]) == (*["GET /other"] * 2, "running")
    assert "in wsgi_app" in other["stack"]
