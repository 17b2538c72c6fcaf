"""systemd's notifications, `--pid`, and `--user` with `--group`."""

import os
import pwd
import signal
import socket
import subprocess
from contextlib import suppress

import pytest

from tests.server import PATIENCE, short_directory

NOBODY = pwd.getpwnam("nobody")
APP = """
import json, os

def app(environ, start_response):
    start_response("200 OK", [])
    facts = {"uid": os.getuid(), "gid": os.getgid(), "groups": os.getgroups()}
    return [json.dumps({**facts, "env": dict(os.environ)}).encode()]
"""


class Manager:
    """Stands in for systemd."""

    def __init__(self, listening):
        self._socket = listening
        self.env = {"NOTIFY_SOCKET": listening.getsockname()}

    def next(self):
        self._socket.settimeout(PATIENCE)
        return dict(line.split("=", 1) for line in self._socket.recv(4096).decode().splitlines())

    def forget(self):
        """Returns the messages that were waiting."""
        self._socket.setblocking(False)
        waiting = []
        with suppress(BlockingIOError):
            while message := self._socket.recv(4096):
                waiting.append(message)
        return waiting


@pytest.fixture
def manager():
    with short_directory() as directory, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as ours:
        ours.bind(f"{directory}/notify")
        yield Manager(ours)


@pytest.fixture
def app(write):
    write("main.py", APP)
    return "main:app"


def test_systemd_hears_of_the_start_a_reload_and_the_stop(serve, app, manager):
    server = serve(app, env=manager.env)
    ready = manager.next()
    assert (ready["READY"], ready["STATUS"].startswith("serving")) == ("1", True)
    assert "NOTIFY_SOCKET" not in server.get("/").json()["env"]

    server.process.send_signal(signal.SIGHUP)
    assert manager.next().keys() == {"RELOADING", "MONOTONIC_USEC"}
    assert manager.next()["READY"] == "1"

    assert server.stop() == 0
    assert manager.next() == {"STOPPING": "1"}


def test_a_failed_reload_ends_with_ready_too(serve, app, manager, write):
    server = serve(app, env=manager.env)
    manager.next()
    write("main.py", "import missing_module")

    assert server.command("reload").returncode == 3

    assert "RELOADING" in manager.next()
    assert manager.next()["READY"] == "1"


def test_an_app_that_does_not_load_is_never_ready(launch, write, manager):
    write("main.py", "import missing_module")

    assert launch("main:app", "--bind", "127.0.0.1:0", env=manager.env).wait() == 3

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as marker:
        marker.sendto(b"END=1", manager.env["NOTIFY_SOCKET"])
    assert not any("READY" in message for message in iter(manager.next, {"END": "1"}))


def test_the_watchdog_is_fed_while_serving_and_draining(serve_wsgi, manager, journal):
    server = serve_wsgi(env=manager.env | {"WATCHDOG_USEC": "200000"})
    manager.forget()
    assert [manager.next() for _ in range(3)].count({"WATCHDOG": "1"}) >= 2

    server.begin("/hold")
    journal.wait("held")
    server.process.terminate()
    server.wait_for_log("stopping")
    manager.forget()
    assert [manager.next() for _ in range(3)].count({"WATCHDOG": "1"}) >= 2


@pytest.mark.slow
def test_a_front_that_answers_late_still_feeds_the_watchdog(serve, app, manager):
    server = serve(app, env=manager.env | {"WATCHDOG_USEC": "10000000"})
    [front] = server.pids("forebay-front")

    os.kill(front, signal.SIGSTOP)
    # Each gives up after 2 s, and the front is asked for a sign of life every 2.5 s.
    assert all("does not answer" in server.command("status").stderr for _ in range(3))
    manager.forget()
    os.kill(front, signal.SIGCONT)

    # The answers come in order.
    assert server.command("status").returncode == 0
    assert manager.forget().count(b"WATCHDOG=1") >= 2


def test_the_pid_file_outlasts_a_reload_and_keeps_a_second_server_out(serve, launch, app, tmp_path):
    server = serve(app, "--pid", "a.pid")
    assert server.command("reload").returncode == 0

    second = launch(app, "--bind", "127.0.0.1:0", "--pid", "a.pid")

    assert second.wait() == 1
    assert f"in use by pid {server.process.pid}" in second.log()
    assert (tmp_path / "a.pid").read_text() == f"{server.process.pid}\n"
    assert server.stop() == 0
    assert not (tmp_path / "a.pid").exists()


def test_a_killed_servers_pid_file_does_not_block_a_start(serve, app, tmp_path):
    killed = serve(app, "--pid", "a.pid")
    killed.process.kill()
    killed.wait()

    server = serve(app, "--pid", "a.pid")

    assert (tmp_path / "a.pid").read_text() == f"{server.process.pid}\n"


@pytest.fixture
def serve_as_nobody(serve, public_site):
    site, options = public_site
    (site / "main.py").write_text(APP)

    def start(*arguments, env=None):
        env = options["env"] | (env or {})
        return serve("main:app", "-u", "nobody", *arguments, **options | {"env": env})

    return start


def test_every_process_runs_as_the_user(serve_as_nobody):
    server = serve_as_nobody()

    facts = server.get("/").json()

    assert (facts["uid"], facts["gid"]) == (NOBODY.pw_uid, NOBODY.pw_gid)
    assert 0 not in facts["groups"]
    assert (facts["env"]["HOME"], facts["env"]["USER"]) == (NOBODY.pw_dir, "nobody")
    pids = ",".join(map(str, server.pids()))
    owners = subprocess.check_output(["ps", "-o", "uid=", "-p", pids], text=True)
    assert set(owners.split()) == {str(NOBODY.pw_uid)}


def test_what_needs_root_is_done_first(serve_as_nobody, tmp_path):
    tmp_path.chmod(0o700)
    flags = ("--group", "54321", "--pid", tmp_path / "a.pid", "--bind", f"unix:{tmp_path}/a.sock")

    server = serve_as_nobody(*flags)

    assert server.get("/").json()["gid"] == 54321
    assert [(tmp_path / name).stat().st_uid for name in ("a.pid", "a.sock")] == [0, 0]
    assert server.stop() == 0


def test_the_user_need_not_be_able_to_reach_systemds_socket(serve_as_nobody, manager):
    serve_as_nobody(env=manager.env)

    assert manager.next()["READY"] == "1"


def test_root_finds_the_server_that_it_started_for_a_user(serve_as_nobody):
    server = serve_as_nobody()
    [path] = server.directory.glob("tmp/*/*.sock")

    assert path.stat().st_uid == NOBODY.pw_uid
    assert server.command("reload", cwd="/").returncode == 0
    assert server.command("stop", cwd="/").returncode == 0
    assert server.process.poll() == 0
