"""Finding a server through its control socket, and stopping it."""

import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from tests.e2e.helpers.clients import read_reply, suspended
from tests.server import FOREBAY, PATIENCE, is_alive, short_directory

APP = """
def app(environ, start_response):
    start_response("200 OK", [])
    return [b"hello"]
"""


@pytest.fixture
def shared():
    with short_directory() as directory:
        yield Path(directory)


@pytest.fixture
def serve_in(serve, tmp_path, shared):
    """Start servers that share one runtime directory, as one user's do."""

    def start(name, *arguments, **variables):
        (directory := tmp_path / name).mkdir(exist_ok=True)
        (directory / "main.py").write_text(APP)
        env = {"XDG_RUNTIME_DIR": str(shared), "PWD": str(directory), **variables}
        return serve("main:app", *arguments, cwd=directory, env=env)

    return start


def sockets(directory):
    return list(directory.glob("**/*.sock"))


def test_the_only_server_is_found_from_anywhere(serve_in):
    result = serve_in("a").command("requests", cwd="/")

    assert (result.returncode, result.stdout) == (0, "no requests in flight\n")


def test_among_several_the_current_directory_chooses(serve_in, shared):
    first, second = serve_in("a"), serve_in("b")

    unsure = first.command("stop", cwd="/")
    assert unsure.returncode == 2
    assert all(str(path) in unsure.stderr for path in sockets(shared))
    assert f"pid {second.process.pid}, main:app in {second.directory}" in unsure.stderr

    assert second.command("stop").returncode == 0
    assert (first.process.poll(), second.process.poll()) == (None, 0)


def test_a_moved_release_symlink_still_chooses(serve_in, tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
    (tmp_path / "current").symlink_to("one")
    server, _ = serve_in("current"), serve_in("other")
    (tmp_path / "next").symlink_to("two")
    (tmp_path / "next").replace(tmp_path / "current")

    assert server.command("stop").returncode == 0
    assert server.process.poll() == 0


def test_a_frozen_server_does_not_hold_up_another(serve_in):
    frozen, awake = serve_in("a"), serve_in("b")

    with suspended(frozen.process.pid):
        assert awake.command("requests").returncode == 0


def test_the_socket_is_private_and_leaves_with_the_server(serve_in, shared):
    server = serve_in("a")
    [path] = sockets(shared)

    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    assert server.stop() == 0
    assert sockets(shared) == []
    result = server.command("stop")
    assert (result.returncode, "no running server" in result.stderr) == (1, True)


@pytest.mark.parametrize("is_named", [False, True])
def test_a_stale_socket_does_not_block_a_start(serve_in, shared, is_named):
    variables = {"FOREBAY_CONTROL_SOCKET": str(shared / "a.sock")} if is_named else {}
    killed = serve_in("a", **variables)
    killed.signal_group(signal.SIGKILL)
    killed.wait()
    assert len(sockets(shared)) == 1

    server = serve_in("a", **variables)

    assert len(sockets(shared)) == 1
    assert server.command("stop").returncode == 0


def test_a_named_socket_serves_one_server(serve, launch, write, shared):
    write("main.py", APP)
    write("forebay.toml", f'control-socket = "{shared}/a.sock"')
    first = serve("main:app")

    second = launch("main:app", "--bind", "127.0.0.1:0")

    assert second.wait() == 1
    assert f"in use by pid {first.process.pid}" in second.log()
    assert second.command("stop").returncode == 0
    assert first.process.poll() == 0


def test_with_nowhere_to_write_the_server_starts_and_says_so(serve_in, shared):
    missing = str(shared / "missing")

    server = serve_in("a", XDG_RUNTIME_DIR=missing, TMPDIR=missing)

    server.wait_for_log("no control socket")
    assert server.get("/").text == "hello"


def test_bad_callers_do_not_keep_out_a_good_one(serve_in, shared):
    server = serve_in("a")
    with socket.socket(socket.AF_UNIX) as silent, socket.socket(socket.AF_UNIX) as confused:
        for connection in (silent, confused):
            connection.connect(str(sockets(shared)[0]))
        confused.sendall(b"GET / HTTP/1.1\r\n\r\n")

        assert server.command("stop").returncode == 0


def test_stop_returns_when_requests_have_finished_and_all_is_gone(serve_each, journal):
    server = serve_each("--graceful-timeout", "10m")
    connection = server.begin("/hold")
    journal.wait("held")

    stop = subprocess.Popen([*FOREBAY, "stop"], cwd=server.directory, env=server.env)
    server.wait_for_log("stopping")
    assert "GET /hold" in server.command("requests").stdout
    assert stop.poll() is None
    journal.add("release")

    assert stop.wait(PATIENCE) == 0
    assert not is_alive(server.process.pid)
    assert server.pids() == []
    assert read_reply(connection) == (200, b"released")
    assert server.wait() == 0


def test_stop_reaches_a_server_that_is_still_importing(launch, write_app, journal):
    app = write_app("wsgi", 'journal.add("importing"); journal.wait("never")')
    server = launch(app, "--bind", "127.0.0.1:0")
    journal.wait("importing")

    assert server.command("stop").returncode == 0
    assert server.process.poll() == 0


def test_stop_fails_if_the_server_is_killed_meanwhile(serve_wsgi, journal):
    server = serve_wsgi("--graceful-timeout", "10m")
    server.begin("/hold")
    journal.wait("held")
    stop = subprocess.Popen([*FOREBAY, "stop"], cwd=server.directory, env=server.env)
    server.wait_for_log("stopping")

    server.process.kill()

    assert stop.wait(PATIENCE) == 1
