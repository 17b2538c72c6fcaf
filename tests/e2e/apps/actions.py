"""Plain functions that both apps serve: `/name?key=value` replies with `name(key="value")` as JSON.

Under ASGI they run on the event loop, and so block it.
"""

import json
import os
from urllib.parse import parse_qsl

from tests.e2e.apps.journal import Journal

BLOCK = 64 * 1024
journal = Journal(".")
_actions = {}


def action(function):
    _actions[function.__name__] = function
    return function


def parse(query):
    return dict(parse_qsl(query))


def perform(name, arguments):
    return json.dumps(_actions[name](**arguments)).encode()


def block(number):
    """Each differs from its neighbours, so that one lost or out of order shows."""
    return number.to_bytes(4, "big") * (BLOCK // 4)


@action
def pid():
    return os.getpid()


@action
def work(name="", stall=""):
    """One route that is either quick or, with `stall`, blocks until "release"."""
    if name:
        journal.add("started", name)
    if stall:
        journal.add("stalled", os.getpid())
        journal.wait("release")
    return os.getpid()
