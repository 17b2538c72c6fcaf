"""Requests that get stuck in every way, and what the log says of them."""

import os
import re
from typing import NamedTuple

import forebay
from tests.server import eventually

# Longer than any test waits, so an exit cannot be the timeout's doing.
PATIENT = ("--graceful-timeout", "10m")

_ANY_INTERFACE = """
import asyncio, atexit, contextlib, ctypes, select, struct

def farewell(*_):
    journal.add("hook", os.getpid())

atexit.register(lambda: journal.add("atexit", os.getpid()))

@action
def blocking(name=""):
    journal.add("stuck", os.getpid())
    journal.wait("unstick")

@action
def hog(name=""):
    # Unlike most calls, `poll` fails if its thread handles any signal.
    entry = struct.pack("ihh", os.open("fifo", os.O_RDWR), select.POLLIN, 0)
    libc, entry = ctypes.PyDLL(None), ctypes.create_string_buffer(entry)
    journal.add("stuck", os.getpid())
    assert libc.poll(entry, ctypes.c_ulong(1), -1) == 1
"""
STUCK = {
    "wsgi": _ANY_INTERFACE
    + """
@action
def waiting(name=""):
    journal.add("stuck", os.getpid())
    journal.wait("unstick")
""",
    "asgi": _ANY_INTERFACE
    + """
@route
async def waiting(scope, receive, send, name=""):
    # It does not yield to being cancelled.
    journal.add("stuck", os.getpid())
    while not journal.find("unstick"):
        with contextlib.suppress(asyncio.CancelledError):
            await journal.until("unstick")
    await reply(send, b"null")
""",
}


class Way(NamedTuple):
    interface: str
    # Also the name of the function that is stuck.
    route: str
    flags: tuple = ()

    @property
    def path(self):
        return f"/{self.route}"


WAYS = {
    "thread": Way("wsgi", "waiting"),
    "only thread": Way("wsgi", "waiting", ("--threads", 1)),
    "coroutine": Way("asgi", "waiting"),
    "coroutine on asyncio": Way("asgi", "waiting", ("--loop", "asyncio")),
    "blocked loop": Way("asgi", "blocking"),
    "GIL in a thread": Way("wsgi", "hog"),
    "GIL in the only thread": Way("wsgi", "hog", ("--threads", 1)),
    "GIL in the loop": Way("asgi", "hog"),
}


def unstick(server, journal):
    journal.add("unstick")
    descriptor = os.open(server.directory / "fifo", os.O_RDWR)
    os.write(descriptor, b"x")
    os.close(descriptor)


def log_events(server, text):
    """The events that contain the text, each with its indented lines."""
    return [event for event in re.split(r"\n(?=\S)", server.log()) if text in event]


def wait_for_event(server, text):
    return eventually(lambda: log_events(server, text), server.log)[0]


def assert_shows(text, function):
    """It has the function of main.py with its source, and none of the server's frames."""
    assert re.search(rf'main\.py", line \d+, in {function}\n +(?!File)\S', text), text
    assert os.path.dirname(forebay.__file__) not in text
    assert "_bootstrap" not in text
