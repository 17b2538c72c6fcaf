"""The order in which an extension hears of the server's life, and the workers' numbers."""

import os
import signal
import sys

import pytest

from tests.server import eventually

SERVE = """
from forebay._settings.resolve import resolve_settings
from forebay._settings.command_line import parse_command_line
from forebay._supervisor import supervise
import sys

settings = resolve_settings(parse_command_line(sys.argv[2:]).given_with_app(sys.argv[1]))
supervise(settings._replace(extension=("recorder", None)))
"""
RECORDER = """
import os
from forebay._extension import Extension

def note(*words):
    with open("journal", "a") as file:
        file.write(" ".join(map(str, words)) + "\\n")

class Recorder(Extension):
    def on_starting(self, urls, log): note("starting")
    def before_import(self, number, log): note("importing", number)
    def on_worker_start(self, number, log): note("worker", number, os.getpid())
    def on_worker_exit(self): note("leaving")
    def on_worker_gone(self, pid, number): note("gone", number, pid)
    def on_exit(self): note("exit")

def create(data, settings):
    return Recorder()
"""


@pytest.fixture
def serve_extended(serve_wsgi, write):
    write("recorder.py", RECORDER)
    return lambda *arguments: serve_wsgi(*arguments, command=(sys.executable, "-c", SERVE))


@pytest.mark.parametrize(("option", "number"), [("--preload", "None"), ("--no-preload", "1")])
def test_it_hears_of_a_whole_life_in_order(serve_extended, journal, option, number):
    server = serve_extended(option)
    pid = server.get("/pid").json()

    assert server.stop() == 0

    start = ["starting", f"importing {number}", f"worker 1 {pid}"]
    assert journal.lines() == [*start, "leaving", f"gone 1 {pid}", "exit"]


def test_replacement_takes_the_number_of_the_worker_that_it_replaces(serve_extended, journal):
    server = serve_extended("--workers", 2, "--max-requests", 3)
    pids = dict(line.split() for line in journal.find("worker"))
    assert sorted(pids) == ["1", "2"]

    os.kill(int(pids["1"]), signal.SIGKILL)
    assert journal.wait("worker", 3).split()[0] == "1"
    eventually(lambda: server.get("/pid") and len(journal.find("gone")) >= 4)

    assert {line.split()[0] for line in journal.find("worker")} == {"1", "2"}
