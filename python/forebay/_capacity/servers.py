"""Starts and ends the servers that get the load. None outlives this process."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from typing import Any, NoReturn

from forebay import _native, _procfs
from forebay._capacity import keeper
from forebay._capacity.step import Sample
from forebay._capacity.study import PORT_HOLE
from forebay._control.display import printable
from forebay._errors import ForebayError
from forebay._listeners import Listener
from forebay._settings import Settings
from forebay._supervisor import open_standard_streams, supervise

LOOPBACK = "127.0.0.1"
_KEPT_LINES = 40
_MOST_LINE = 2000


class _Process:
    """A server's first process, and the end of what it has printed."""

    def __init__(self, pid: int, output: int) -> None:
        self.pid = pid
        self._lines: deque[bytes] = deque(maxlen=_KEPT_LINES)
        self._reader = threading.Thread(target=self._read, args=[output], daemon=True)
        self._reader.start()

    def output(self) -> str:
        # What it has to say of an error may come after the reply.
        self._reader.join(0.3)
        return printable(b"".join(list(self._lines)).decode(errors="replace"), "\n\t").rstrip()

    def _read(self, output: int) -> None:
        with open(output, "rb") as file:
            while line := file.readline(_MOST_LINE):
                self._lines.append(line)


class Forebay(_Process):
    """It is forked, so that a settings file that is code does not run twice. Make it first."""

    name = "forebay"

    def __init__(self, settings: Settings) -> None:
        open_standard_streams()
        self._control_socket = f"/tmp/forebay-capacity-{os.urandom(8).hex()}.sock"
        self._lifeline, theirs = socket.socketpair()
        output, outlet = os.pipe()
        if sys.stdout:
            sys.stdout.flush()
        if (pid := os.fork()) == 0:
            self._lifeline.close()
            os.close(output)
            _serve(_kept_apart(settings, self._control_socket), theirs, outlet)
        theirs.close()
        os.close(outlet)
        self._lifeline.setblocking(False)
        self.port = self._admin_port = 0
        self._status: int | None = None
        self._held_socket: int | None = None
        super().__init__(pid, output)

    def is_ready(self) -> bool:
        if not self.port:
            with suppress(BlockingIOError, ValueError):
                self.port, self._admin_port = map(int, self._lifeline.recv(64).split())
        if not (self.port and self._status_json().get("ready")):
            return False
        # Now, so that it is not left behind if this process is killed.
        if _native.LINUX_CALLS and self._held_socket is None:
            with suppress(OSError):
                self._held_socket = os.open(self._control_socket, os.O_PATH)
                self._remove_control_socket()
        return True

    @property
    def control_socket(self) -> str:
        """A descriptor still leads to a socket whose name has been removed."""
        held = self._held_socket
        return self._control_socket if held is None else f"/proc/self/fd/{held}"

    def sample(self, now: float) -> Sample:
        memory = sum(_native.family_memory(self.pid).values())
        status = self._status_json()
        if not status:
            return Sample(now, 0, 0, memory)
        workers = [worker for worker in status["workers"] if worker["state"] == "serving"]
        return Sample(
            now,
            len(workers),
            sum(worker["threads"] or 1 for worker in workers),
            memory,
            status["requests"]["running"],
            status["requests"]["queued"],
            status["cpu"]["limit_cores"],
            status["bottleneck"],
            status["nearest_limit"],
            status["requests"]["oldest_running_seconds"],
        )

    def exit_status(self) -> int | None:
        if self._status is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self._status = os.waitstatus_to_exitcode(ended[1])
        return self._status

    def close(self) -> None:
        def find() -> set[int]:
            return {self.pid, *_procfs.family(self.pid)} if self.exit_status() is None else set()

        keeper.end_processes(self.pid, find, self.exit_status)
        self.exit_status()
        self._lifeline.close()
        self._remove_control_socket()
        if self._held_socket is not None:
            os.close(self._held_socket)
            self._held_socket = None

    def has_lost_a_worker(self) -> bool:
        return bool(re.search(r'worker_exits_total\{reason="crash"\} [1-9]', self._get("/metrics")))

    def _remove_control_socket(self) -> None:
        with suppress(OSError):
            os.unlink(self._control_socket)

    def _status_json(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._get("/status.json")))
        except ValueError:
            return {}

    def _get(self, path: str) -> str:
        try:
            with closing(HTTPConnection(LOOPBACK, self._admin_port, timeout=2)) as connection:
                connection.request("GET", path)
                return connection.getresponse().read().decode(errors="replace")
        except (HTTPException, OSError):
            return ""


class Rival(_Process):
    """What `--against` starts."""

    name = "other"

    def __init__(self, command: str) -> None:
        with socket.create_server((LOOPBACK, 0)) as spare:
            self.port = spare.getsockname()[1]
        output, outlet = os.pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-m", keeper.__name__, command.replace(PORT_HOLE, str(self.port))],
            stdin=subprocess.PIPE,
            stdout=outlet,
            stderr=outlet,
            start_new_session=True,
        )
        os.close(outlet)
        super().__init__(self._process.pid, output)

    def exit_status(self) -> int | None:
        return self._process.poll()

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((LOOPBACK, self.port)) == 0

    def sample(self, now: float) -> Sample:
        members = _procfs.family(self.pid).items()
        family = {pid: it for pid, it in members if pid != self.pid and it.name != "sh"}
        threads = sum(stat.threads for stat in family.values())
        memory = sum(it for pid, it in _native.family_memory(self.pid).items() if pid in family)
        return Sample(now, len(family), threads, memory)

    def close(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
        self._process.wait()


Server = Forebay | Rival


def _kept_apart(settings: Settings, control_socket: str) -> Settings:
    """The same settings may be serving production from this machine, so share nothing with it."""
    return settings._replace(
        bind=(f"{LOOPBACK}:0",),
        admin=f"{LOOPBACK}:0",
        control_socket=control_socket,
        wake_socket=None,
        processes=(),
        certfile=None,
        keyfile=None,
        certificates=(),
        domain=(),
        client_ca=None,
        cache=False,
        # One client repeats a few URLs, which says nothing of what these would do for real traffic.
        routes=tuple(
            {key: value for key, value in route.items() if key not in ("cache", "rate_limit")}
            for route in settings.routes
        ),
        redirect_to_https=False,
        proxy_protocol=False,
        pid=None,
        statsd=None,
        traces=False,
        reload=False,
        touch_reload=(),
        drain_delay=0.0,
        graceful_timeout=0.3,
        log_file=None,
        log_format="text",
        log_level="warning",
        access_log=settings.access_log and any("access-log" in it for it in settings.sources),
        access_log_file=os.devnull,
        warnings=(),
    )


def _serve(settings: Settings, lifeline: socket.socket, outlet: int) -> NoReturn:
    @contextmanager
    def tell_ports(public: Sequence[Listener], admin: Sequence[Listener]) -> Iterator[None]:
        ports = (listeners[0].socket.getsockname()[1] for listeners in (public, admin))
        lifeline.sendall(" ".join(map(str, ports)).encode())
        yield

    status = 1
    try:
        os.setsid()
        _native.die_when_closed(lifeline.fileno())
        for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (outlet, 1), (outlet, 2)):
            os.dup2(source, target)
        os.environ.pop("NOTIFY_SOCKET", None)
        supervise(settings, tell_ports)
        status = 0
    except ForebayError as error:
        print(error, file=sys.stderr, flush=True)
        status = error.exit_status
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(status)
