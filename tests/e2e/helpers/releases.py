"""Versions of an app that can be told apart, and ways to watch one follow another."""

import json
import os
import signal
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.e2e.helpers.clients import head, read_reply
from tests.server import eventually, is_alive

PRELOAD_OR_NOT = ["--preload", "--no-preload"]
# Code that holds an import up until the test says "go".
GATE = 'journal.add("importing", os.getpid()); journal.wait("go")'
RELEASE = """
@action
def release(stall=""):
    work(stall=stall)
    return {name!r}
"""


def release(name, *code):
    """Code for `write_app`, with which /release replies `name`."""
    parts = ["from tests.e2e.apps.actions import work", RELEASE.format(name=name), *code]
    return "\n".join(map(textwrap.dedent, parts))


def running(server):
    reply = server.get("/release")
    return reply.json() if reply.status_code == 200 else reply.status_code


def wait_for_release(server, name):
    eventually(lambda: running(server) == name, server.log)


def read_release(connection):
    status, body = read_reply(connection)
    return json.loads(body) if status == 200 else status


def ask_release(connection):
    connection.sendall(head("POST", "/release"))
    return read_release(connection)


def reload(server, *flags):
    result = server.command("reload", *flags)
    assert result.returncode == 0, result.stderr + server.log()


def holders(server):
    """The processes that hold the app."""
    return {*server.pids("forebay-worker"), *server.pids("forebay-app")}


def wait_until_gone(server, pids):
    eventually(lambda: not any(map(is_alive, pids)), server.log)


def kill(server, pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_until_gone(server, pids)


@contextmanager
def in_background(function, *arguments):
    """Yield a future. A test that fails does not wait for it, as it ends with the server."""
    thread = ThreadPoolExecutor(1)
    try:
        yield thread.submit(function, *arguments)
    finally:
        thread.shutdown(wait=False)


@contextmanager
def repeating(*functions):
    """Call each function over and over in a thread of its own, and yield a list of the results."""
    results, stop = [], threading.Event()

    def repeat(function):
        results.append(function())
        while not stop.wait(0.002):
            results.append(function())

    with ThreadPoolExecutor(len(functions)) as threads:
        futures = [threads.submit(repeat, function) for function in functions]
        try:
            yield results
        finally:
            stop.set()
    for future in futures:
        future.result()


def under_load(server, clients=3):
    """Keep-alive clients that never retry. The results are releases, or the statuses of errors."""
    connections = [server.connect() for _ in range(clients)]
    return repeating(*(lambda each=each: ask_release(each) for each in connections))
