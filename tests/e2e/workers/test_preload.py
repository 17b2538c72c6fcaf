"""Importing once and forking, or importing in each worker; and the hooks that go with each."""

import json
import socket

import pytest

from forebay._native import LINUX_CALLS
from tests.e2e.helpers.clients import read_reply

TWO_WORKERS = ("--workers", 2, "--threads", 1)
COUNT_IMPORTS = 'journal.add("imported", os.getpid())\n'
# Tests define `probe`.
ASK = """
@action
def ask():
    journal.add("asked")
    journal.wait("release")
    return probe()
"""


def ask_both_workers(server, journal):
    connections = []
    for count in (1, 2):
        connections.append(server.begin("/ask"))
        journal.wait("asked", count)
    journal.add("release")
    return [json.loads(read_reply(connection)[1]) for connection in connections]


@pytest.mark.parametrize(
    ("flags", "imports"), [([], 1 if LINUX_CALLS else 2), (["--preload"], 1), (["--no-preload"], 2)]
)
def test_clean_app_is_imported_once_unless_told_otherwise(serve_each, journal, flags, imports):
    server = serve_each(*TWO_WORKERS, *flags, code=COUNT_IMPORTS + ASK + "probe = os.getpid")

    assert len(set(ask_both_workers(server, journal))) == 2
    assert len(journal.find("imported")) == imports


def test_pool_made_at_import_works_in_every_worker(serve_each, journal):
    code = """
from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(1, "mailer")
pool.submit(int).result()

def probe():
    return pool.submit(os.getpid).result()
"""
    server = serve_each(*TWO_WORKERS, code=COUNT_IMPORTS + ASK + code)

    assert set(ask_both_workers(server, journal)) == set(map(int, journal.find("imported")))
    assert "mailer" in server.log()
    assert server.stop() == 0
    assert "--graceful-timeout" not in server.log()


def test_socket_connected_at_import_is_not_shared(serve_each, journal):
    with socket.create_server(("127.0.0.1", 0)) as database:
        code = f"""
import socket

probe = socket.create_connection({database.getsockname()}).getsockname
"""
        first, second = ask_both_workers(serve_each(*TWO_WORKERS, code=ASK + code), journal)

    assert first != second


def test_preload_flag_overrules_the_audit(serve_wsgi, journal):
    thread = (
        "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"
    )

    serve_wsgi(*TWO_WORKERS, "--preload", code=COUNT_IMPORTS + thread)

    assert len(journal.find("imported")) == 1


def test_forked_workers_draw_different_random_numbers(serve_wsgi, journal):
    code = """
import random, numpy.random

def probe():
    return random.random(), numpy.random.random()
"""
    server = serve_wsgi(*TWO_WORKERS, "--preload", code=ASK + code)

    first, second = ask_both_workers(server, journal)

    assert len({*first, *second}) == 4


def test_fork_hooks_run_for_every_worker(serve_each, journal):
    server = serve_each(
        *TWO_WORKERS,
        "--preload",
        code="""
        os.register_at_fork(
            before=lambda: journal.add("before"),
            after_in_child=lambda: journal.add("child", os.getpid()),
        )
        """,
    )

    assert len(journal.find("before")) == 2
    assert set(map(int, journal.find("child"))) == set(server.pids("forebay-worker"))


@pytest.mark.parametrize("preload", ["--preload", "--no-preload"])
def test_atexit_runs_in_every_process_that_holds_the_app(serve_each, journal, preload):
    server = serve_each(
        *TWO_WORKERS,
        preload,
        code="import atexit; atexit.register(lambda: journal.add('exited', os.getpid()))",
    )
    holders = server.pids("forebay-worker") + server.pids("forebay-app")

    assert server.stop() == 0
    assert sorted(map(int, journal.find("exited"))) == sorted(holders)


def test_stop_waits_for_a_thread_of_the_app_and_names_it(serve_each, journal):
    server = serve_each(
        code="""
        import threading

        def send_mail():
            journal.wait("release")
            journal.add("sent")

        @action
        def order():
            threading.Thread(target=send_mail, name="mailer").start()
        """
    )
    server.get("/order")

    server.process.terminate()
    server.wait_for_log("mailer")
    journal.add("release")

    assert server.wait() == 0
    assert journal.find("sent")
