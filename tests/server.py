"""A real forebay, run as a user would run it."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from forebay._native import LINUX_CALLS

PATIENCE = 30
FOREBAY = (sys.executable, "-m", "forebay")


def eventually(condition, describe=lambda: ""):
    """Return the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"it never happened\n{describe()}"
        time.sleep(0.01)
    return value


def process_state(pid):
    """T for stopped, Z for a zombie, and else S. Empty if there is no such process."""
    try:
        status = psutil.Process(int(pid)).status()
    except psutil.NoSuchProcess:
        return ""
    return {psutil.STATUS_STOPPED: "T", psutil.STATUS_ZOMBIE: "Z"}.get(status, "S")


def is_alive(pid):
    return process_state(pid) not in ("", "Z")


def _name_of(process, supervisor):
    """Only Linux renames a process. Elsewhere its command tells, and a worker's threads."""
    if LINUX_CALLS:
        return process.name()
    command, is_fork = process.cmdline(), process.ppid() != supervisor
    if "forebay._template" in command:
        return "forebay-worker" if is_fork or process.num_threads() > 1 else "forebay-app"
    # A fork of the front is about to run `ps`.
    return "forebay-front" if "run_front" in "".join(command) and not is_fork else process.name()


def short_directory():
    """A private directory with room for a socket's name, which pytest's own may lack."""
    return tempfile.TemporaryDirectory(prefix="fb-", dir="/tmp", ignore_cleanup_errors=True)


def _request(method, url, **options):
    with httpx.Client(timeout=PATIENCE, trust_env=False, verify=False) as client:
        return client.request(method, url, **options)


class Server:
    def __init__(self, arguments, cwd, log_path, env=None, command=FOREBAY, **popen):
        self.directory = Path(cwd)
        self._log_path = log_path
        self._resources = ExitStack()
        kept = {name: os.environ[name] for name in ("PATH", "TMPDIR") if name in os.environ}
        self.runtime_directory = Path(self._resources.enter_context(short_directory()))
        self.env = kept | {"XDG_RUNTIME_DIR": str(self.runtime_directory)} | (env or {})
        with open(log_path, "ab") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)],
                cwd=cwd,
                env=self.env,
                start_new_session=True,
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **popen},
            )

    def log(self):
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, text, count=1):
        eventually(lambda: self.log().count(text) >= count, self.log)

    def wait_until_ready(self):
        eventually(lambda: "ready on" in self.log() or self.process.poll() is not None, self.log)
        assert "ready on" in self.log(), self.log()
        if found := re.search(r"ready on ((?:https?|uwsgi)://[^\s,]+:(\d+))", self.log()):
            self.url, self.port = found[1], int(found[2])

    @cached_property
    def admin_url(self):
        return eventually(
            lambda: re.search(r'status page on (http://[^\s,"]+)', self.log()), self.log
        )[1]

    def admin(self, path, method="GET", **options):
        return _request(method, self.admin_url + path, **options)

    def command(self, *arguments, cwd=None):
        """Run a control command, such as `reload`, which can find only this server."""
        return subprocess.run(
            [*FOREBAY, *map(str, arguments)],
            cwd=cwd or self.directory,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )

    @contextmanager
    def in_background(self, *arguments):
        """The same, for a command that waits for the test. It has ended when the block has."""
        command = [*FOREBAY, *map(str, arguments)]
        with subprocess.Popen(command, cwd=self.directory, env=self.env) as process:
            try:
                yield process
                process.wait(PATIENCE)
            finally:
                process.kill()

    def request(self, method, path, **options):
        return _request(method, self.url + path, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def connect(self, data=b"", receive_buffer=None, segment_size=None):
        """Open a raw connection, which is closed after the test."""
        connection = self._resources.enter_context(socket.socket())
        connection.settimeout(PATIENCE)
        if receive_buffer:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        if segment_size:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, segment_size)
        connection.connect(("127.0.0.1", self.port))
        connection.sendall(data)
        return connection

    def begin(self, path, method="GET", **options):
        return self.connect(f"{method} {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode(), **options)

    def pids(self, name=""):
        """The live processes of this server whose name, as `ps` shows it, contains `name`."""
        found = {}
        for pid in psutil.pids():
            with suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getpgid(pid) == self.process.pid and is_alive(pid):
                    process = psutil.Process(pid)
                    found[pid] = _name_of(process, self.process.pid), process.ppid()
        # Off Linux the front runs `ps`, which comes and goes.
        fronts = {pid for pid, (its, _) in found.items() if its == "forebay-front"}
        return [pid for pid, (its, parent) in found.items() if name in its and parent not in fronts]

    def signal_group(self, number):
        """Signal every process, as a terminal or a platform does."""
        os.killpg(self.process.pid, number)

    def wait(self):
        return self.process.wait(PATIENCE)

    def stop(self):
        self.process.terminate()
        return self.wait()

    def close(self):
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                self.signal_group(signal.SIGKILL)
        self._resources.close()
        self.process.communicate()
