import errno
import json
import os
import socket
import stat
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from forebay._control import server as server_module
from forebay._control.server import MAX_CALLERS, ControlServer
from forebay._control.wire import MAX_ANSWER, MAX_COMMAND, Peer, connect
from forebay._errors import ForebayError
from tests.server import short_directory
from tests.unit.loop import open_loop


class Bench:
    def __init__(self, workspace, stack):
        self._workspace, self._stack = workspace, stack
        self.loop = stack.enter_context(open_loop())
        self.runtime, self.tmp = (Path(stack.enter_context(short_directory())) for _ in "ab")
        self.commands = []

    def start(self, *flags):
        settings = self._workspace.settings(*flags)
        server = ControlServer(settings, self.loop, lambda *both: self.commands.append(both))
        return self._stack.enter_context(closing(server))

    def call(self, server, data=b""):
        connection = self._stack.enter_context(connect(server.path))
        connection.sendall(data)
        return connection

    def command(self, server, kind):
        """Return both ends."""
        connection = self.call(server, json.dumps({"type": kind}).encode() + b"\n")
        return connection, self.loop.run_until(lambda: self.commands).pop()[1]

    def heard_by(self, connection):
        """The messages, once the server has hung up."""
        chunks = []

        def has_ended():
            with suppress(BlockingIOError):
                with suppress(ConnectionResetError):
                    while chunk := connection.recv(2**20):
                        chunks.append(chunk)
                return True
            return False

        self.loop.run_until(has_ended)
        return [json.loads(line) for line in b"".join(chunks).splitlines()]


@pytest.fixture
def bench(workspace, monkeypatch):
    with ExitStack() as stack:
        bench = Bench(workspace, stack)
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(bench.runtime))
        monkeypatch.setenv("TMPDIR", str(bench.tmp))
        yield bench


def leave_stale_socket(path):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))


def test_a_caller_is_greeted_and_answered_once(bench, workspace):
    connection = bench.call(bench.start(), b'{"type": "reload", "force": true}\n')
    [(message, caller)] = bench.loop.run_until(lambda: bench.commands)
    bench.loop.skip(60, step=1)

    caller.answer("broken", 3, extra=1)
    caller.answer("again")

    greeting, answer = bench.heard_by(connection)
    assert message == {"type": "reload", "force": True}
    assert (greeting["pid"], greeting["app"]) == (os.getpid(), "main:app")
    assert os.getcwd() in greeting["directories"]
    assert answer == {"type": "answer", "text": "broken", "exit_status": 3, "extra": 1}


def test_the_socket_is_private_and_goes_at_the_end(bench):
    (bench.runtime / "forebay").mkdir(mode=0o755)
    server = bench.start()
    path = Path(server.path)

    assert (path.parent, server.warning) == (bench.runtime / "forebay", None)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    server.close()
    assert not path.exists()


def test_another_user_is_turned_away(bench, monkeypatch):
    monkeypatch.setattr(server_module, "peer_of", lambda _: Peer(1, os.geteuid() + 1))

    assert bench.heard_by(bench.call(bench.start(), b'{"type": "stop"}\n')) == []
    assert bench.commands == []


def test_symlinked_directories_are_not_used(bench, workspace):
    (bench.runtime / "forebay").symlink_to(workspace.path)
    assert Path(bench.start().path).parent == bench.tmp / f"forebay-{os.geteuid()}"

    (bench.tmp / f"forebay-{os.geteuid()}").rename(bench.tmp / "moved")
    (bench.tmp / f"forebay-{os.geteuid()}").symlink_to(workspace.path)
    server = bench.start()

    assert server.path is None
    assert "no control socket" in server.warning
    assert list(workspace.path.iterdir()) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a directory away")
def test_another_users_directories_are_not_used(bench):
    (bench.tmp / "forebay-0").mkdir(mode=0o700)
    for directory in (bench.runtime, bench.tmp / "forebay-0"):
        os.chown(directory, 54321, 54321)

    assert bench.start().warning.count("another user") == 2


@pytest.mark.linux("a long path is shortened through /proc")
def test_a_long_directory_works(bench, monkeypatch):
    (deep := bench.runtime / ("d" * 150)).mkdir()
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(deep))
    server = bench.start()

    assert Path(server.path).parent == deep / "forebay"
    assert bench.command(server, "requests")


def test_stale_sockets_are_cleared_and_others_kept(bench):
    live = Path(bench.start().path)
    dead, reused, starting = (
        live.with_name(name)
        for name in ("999999999-aaaaaa.sock", "1-aaaaaa.sock", f"{os.getpid()}-aaaaaa.sock")
    )
    for path in (dead, reused, starting):
        leave_stale_socket(path)
    os.utime(reused, (0, 0))

    new = Path(bench.start().path)

    assert set(live.parent.iterdir()) == {live, starting, new}


def test_a_named_socket_replaces_only_a_stale_one(bench):
    leave_stale_socket(path := bench.tmp / "a.sock")
    bench.start(f"--control-socket={path}")

    with pytest.raises(ForebayError, match=f"in use by pid {os.getpid()}"):
        bench.start(f"--control-socket={path}")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("name", "message"),
    [("file", "is not a socket"), ("no/a.sock", "there is no directory"), ("a" * 120, "103 bytes")],
)
def test_a_named_socket_that_cannot_be_made(bench, workspace, name, message):
    workspace.write("file")

    with pytest.raises(ForebayError, match=message):
        bench.start("--control-socket", name)


def test_closing_spares_a_successors_socket(bench):
    flag = f"--control-socket={bench.tmp}/a.sock"
    first = bench.start(flag)
    os.unlink(first.path)
    second = bench.start(flag)

    first.close()

    assert os.path.exists(second.path)


@pytest.mark.parametrize(
    "line", [b"", b"\xff\xfe", b"[]", b'{"type": []}', b'{"type": "dance"}', b"[" * 4000]
)
def test_garbage_is_refused(bench, line):
    _, answer = bench.heard_by(bench.call(bench.start(), line + b"\n"))

    assert (answer["exit_status"], bench.commands) == (2, [])


def test_endless_and_silent_callers_are_dropped(bench):
    server = bench.start()
    silent, endless = bench.call(server), bench.call(server, b"x" * (MAX_COMMAND + 1))

    assert len(bench.heard_by(endless)) == 1
    bench.loop.skip(11, step=1)
    assert len(bench.heard_by(silent)) == 1


def test_silent_callers_make_way_and_waiting_ones_do_not(bench):
    server = bench.start()
    for _ in range(MAX_CALLERS):
        bench.call(server)
    waiting = [bench.command(server, "reload")[1] for _ in range(MAX_CALLERS)]

    _, refusal = bench.heard_by(bench.call(server))

    assert "try again later" in refusal["text"]
    assert all(caller.is_connected for caller in waiting)


def test_answering_a_caller_that_has_gone(bench):
    connection, caller = bench.command(bench.start(), "reload")
    connection.close()
    bench.loop.run_until(lambda: not caller.is_connected)

    caller.answer("too late")


def test_a_large_answer_waits_for_its_reader_but_not_for_ever(bench):
    server = bench.start()
    (reader, first), (_, second) = (bench.command(server, "requests") for _ in "ab")
    for caller in (first, second):
        caller.answer("x" * 2**21)

    assert len(bench.heard_by(reader)[1]["text"]) == 2**21
    bench.loop.skip(11, step=1)
    assert not second.is_connected


def test_an_answer_has_a_limit(bench):
    connection, caller = bench.command(bench.start(), "requests")

    caller.answer("x" * MAX_ANSWER)

    assert bench.heard_by(connection)[1]["exit_status"] == 1


def test_stop_stays_connected_until_the_end(bench):
    connection, caller = bench.command(server := bench.start(), "stop")

    caller.answer()
    bench.loop.skip(1)
    assert caller.is_connected
    server.close()
    assert bench.heard_by(connection)[1]["exit_status"] == 0


def test_running_out_of_descriptors_pauses_accepting(bench, monkeypatch):
    attempts = []

    def fail(_):
        attempts.append(bench.loop.now())
        raise OSError(errno.EMFILE, "Too many open files")

    bench.call(bench.start(), b'{"type": "stop"}\n')
    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "accept", fail)
        bench.loop.run_until(lambda: len(attempts) == 2)

    assert attempts[1] - attempts[0] > 0.09
    bench.loop.run_until(lambda: bench.commands)
