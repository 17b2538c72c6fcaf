"""What the tests of gevent share."""

import json
import re

from tests.e2e.helpers.clients import read_reply

GEVENT = ("--interface", "gevent")
PATCH = "from gevent import monkey; monkey.patch_all()\n"
PRELUDE = """
import signal, subprocess, threading, time
import gevent, gevent.event
from tests.e2e.apps.wsgi import ROUTES

def route(function):
    ROUTES[function.__name__] = function

block = gevent.monkey.get_original("time", "sleep")
arrived, all_here = [], gevent.event.Event()

@action
def meet(count):
    arrived.append(None)
    if len(arrived) == int(count):
        all_here.set()
    all_here.wait()
    return threading.get_native_id()
"""


def all_at_once(server, paths):
    replies = list(map(read_reply, [server.begin(path) for path in paths]))
    assert {status for status, _ in replies} == {200}, server.log()
    return [json.loads(body) for _, body in replies]


def meet(server, count):
    """Return the threads in which that many requests were in the app together."""
    return set(all_at_once(server, [f"/meet?count={count}"] * count))


def stop_cleanly(server):
    assert server.stop() == 0
    # The prelude keeps state, which several workers go against.
    log = re.sub(".* allows several processes, although .*", "", server.log())
    for word in ("Traceback", "Warning", "warning", "error"):
        assert word not in log
