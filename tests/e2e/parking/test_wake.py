"""`forebay.wake` and --wake-socket. No poll here comes by itself, so each one shows a wake."""

import socket
import stat
import subprocess
import sys

import pytest

import forebay
from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.clients import read_reply, suspended, wait_for_the_front
from tests.e2e.helpers.parking import (
    DONE,
    NEVER,
    one_interface,
    park,
    wait_for_requests,
    wait_until_parked,
)
from tests.e2e.helpers.releases import kill, reload
from tests.server import PATIENCE, eventually


@pytest.fixture(autouse=True)
def finished_job(script):
    script.set("/order", park(every=NEVER))
    script.set("/result", DONE)


@pytest.fixture
def server(serve_script, wake_socket):
    return serve_script("--wake-socket", wake_socket)


def datagram_socket():
    return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)


def assert_a_wake_works(server, script):
    earlier = len(script.seen("/order"))
    connection = server.begin("/order")
    wait_for_requests(script, "/order", earlier + 1)
    assert forebay.wake("/result") is True
    assert read_reply(connection) == (200, b"done")


@pytest.mark.parametrize("preload", ["--preload", "--no-preload"])
def test_worker_wakes_every_request_on_a_path_with_no_socket(
    serve_script, script, journal, preload
):
    server = serve_script(preload)
    script.set("/finish", Reply(wake="/result"))
    connections = [server.begin("/order") for _ in range(3)]
    wait_until_parked(server, 3)

    server.get("/finish")

    assert list(map(read_reply, connections)) == [(200, b"done")] * 3
    assert journal.find("woke") == ["True"]


def test_another_process_wakes_through_the_socket(server, wake_socket):
    connection = server.begin("/order")
    wait_until_parked(server)

    program = "import forebay; assert forebay.wake('/result') is True"
    env = {"FOREBAY_WAKE_SOCKET": str(wake_socket)}
    subprocess.run([sys.executable, "-c", program], env=env, check=True, timeout=PATIENCE)

    assert read_reply(connection) == (200, b"done")


@one_interface
def test_wake_matches_the_exact_path_and_query(server, script):
    others = ["/result", "/result?job=1", "/result?job=170", "/result/?job=17", "/Result?job=17"]
    connections = []
    for number, path in enumerate(["/result?job=17", *others]):
        script.set(f"/order?{number}", park(path, NEVER))
        connections.append(server.begin(f"/order?{number}"))
    wait_until_parked(server, len(connections))

    forebay.wake("/result?job=17")

    assert read_reply(connections[0]) == (200, b"done")
    server.get("/other")
    polls = [seen.target for seen in script.seen() if "forebay-poll" in seen.headers]
    assert polls == ["/result?job=17"]


def test_path_that_needs_encoding_is_polled_and_woken_as_it_was_given(server, script):
    script.set("/order", park("/a b;c", NEVER))
    script.set("/a b;c", DONE)
    connection = server.begin("/order")
    wait_for_requests(script, "/order")

    forebay.wake("/a b;c")

    assert read_reply(connection) == (200, b"done")


def test_wake_counts_before_the_request_is_parked_and_during_a_poll(server, script, journal):
    script.set("/order", park(every=NEVER, after="park"))
    script.set("/result", Reply(202, after="answer"), park("/moved", NEVER, after="move"))
    script.set("/moved", DONE)
    connection = server.begin("/order")

    for running, count, path, word in [
        ("/order", 1, "/result", "park"),
        ("/result", 1, "/result", "answer"),
        ("/result", 2, "/moved", "move"),
    ]:
        wait_for_requests(script, running, count)
        forebay.wake(path)
        wait_for_the_front(server)
        journal.add(word)

    assert read_reply(connection) == (200, b"done")


@one_interface
def test_wake_from_before_a_request_does_not_count_for_it(server, script):
    assert_a_wake_works(server, script)
    script.set("/order", park(every=NEVER))

    server.begin("/order")

    wait_until_parked(server)
    assert len(script.seen("/result")) == 1


def test_both_kinds_of_wake_work_after_a_reload_and_a_new_front(server, script):
    script.set("/at-once", park(every=NEVER, wake="/result"))

    reload(server)
    assert_a_wake_works(server, script)
    assert server.get("/at-once").text == "done"

    kill(server, server.pids("forebay-front"))
    assert_a_wake_works(server, script)
    assert server.get("/at-once").text == "done"


@one_interface
def test_socket_does_nothing_but_wake(server, script, wake_socket):
    processes = server.pids()
    junk = [b"", b"\xff\x00", b"stop\n", b'{"command": "stop"}\n', b"/other", b"/" * 60_000]

    with datagram_socket() as sender:
        for datagram in junk:
            sender.sendto(datagram, str(wake_socket))

    assert_a_wake_works(server, script)
    assert [seen.target for seen in script.seen()] == ["/order", "/result"]
    assert server.pids() == processes


@one_interface
def test_socket_replaces_a_stale_one_and_leaves_with_the_server(serve_script, script, wake_socket):
    with datagram_socket() as stale:
        stale.bind(str(wake_socket))
    assert forebay.wake("/result") is False

    server = serve_script("--wake-socket", wake_socket)

    assert stat.filemode(wake_socket.stat().st_mode) == "srw-rw-rw-"
    assert_a_wake_works(server, script)
    assert server.stop() == 0
    assert not wake_socket.exists()
    assert forebay.wake("/result") is False


@one_interface
def test_neither_a_live_socket_nor_a_file_is_replaced(server, launch, script, wake_socket):
    (file := wake_socket.with_name("notes")).write_text("kept")

    for path in (wake_socket, file):
        second = launch("main:app", "--bind", "127.0.0.1:0", "--wake-socket", path)
        assert second.wait() in (1, 2)
        assert str(path) in second.log()

    assert file.read_text() == "kept"
    assert_a_wake_works(server, script)


@one_interface
def test_new_server_takes_the_socket_from_one_that_is_stopping(server, serve, script, wake_socket):
    script.set("/long", park("/never", every=NEVER))
    parked = server.begin("/long")
    wait_for_requests(script, "/long")
    server.process.terminate()
    eventually(lambda: wake_socket.stat().st_mode & stat.S_IXUSR)

    successor = serve("main:app", "--wake-socket", wake_socket)
    parked.close()

    assert server.wait() == 0
    assert_a_wake_works(successor, script)


@one_interface
def test_wake_gives_up_on_a_frozen_server(server, script):
    with suspended(*server.pids("forebay-front")):
        assert not all(forebay.wake("/nobody") for _ in range(100_000))

    eventually(lambda: forebay.wake("/nobody"))
    assert_a_wake_works(server, script)


def test_wake_with_no_server_named_is_not_sent(monkeypatch):
    monkeypatch.delenv("FOREBAY_WAKE_SOCKET", raising=False)

    assert forebay.wake("/result") is False
