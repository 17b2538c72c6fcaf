"""The front, as the supervisor sees it. The server's one log is written there."""

import os
import signal
import socket
import time
from collections.abc import Callable, Sequence

from forebay import _native
from forebay._channel import Channel, Message
from forebay._errors import ForebayError
from forebay._listeners import Listener
from forebay._settings import Interface, Settings
from forebay._sizing import Bounds
from forebay._supervisor.events import Events, describe_exit
from forebay._supervisor.spawn import spawn_front

_CONFIG = (
    "max_concurrency",
    "cpu_limit",
    "memory_limit",
    "queue_timeout",
    "graceful_timeout",
    "keep_alive",
    "header_timeout",
    "io_timeout",
    "max_header_size",
    "max_body_size",
    "max_spool_size",
    "underscore_headers",
    "log_level",
)
# A front that dies this soon after its start, this many times in a row, is not going to work.
_SHORT_LIFE = 1.0
_MAX_SHORT_LIVES = 5


class Front:
    def __init__(self, settings: Settings, listeners: Sequence[Listener], events: Events) -> None:
        self.on_restart: Callable[[], None] = lambda: None
        self.on_message: Callable[[Message], None] = lambda _: None
        self._settings = settings
        self._listeners = listeners
        self._events = events
        self._interface: Interface | None = None
        self._plan: Message | None = None
        self._is_stopping = False
        self._short_lives = 0
        self._start()

    @property
    def is_running(self) -> bool:
        return self._pid is not None

    def log(self, level: str, text: str) -> None:
        # A front that has been suspended must not hold up the supervisor.
        if self._channel.fileno() >= 0 and self._channel.has_room():
            self._channel.send_log(level, text)

    def plan(self, bounds: Bounds, app_size: int, is_preloaded: bool) -> None:
        self._plan = {
            "min_workers": bounds.min_workers,
            "max_workers": bounds.max_workers,
            "threads": bounds.threads._asdict() if bounds.threads else None,
            "app_size": app_size,
            "is_preloaded": is_preloaded,
        }
        self._channel.send("plan", **self._plan)

    def add_worker(self, channel: Channel, pid: int) -> None:
        self._channel.send("worker", [channel.fileno()], pid=pid)

    def read_messages(self) -> None:
        for message in self._channel.received():
            self.on_message(message)
        if self._channel.has_ended:
            self._events.unwatch(self._channel.fileno())

    def accept(self, interface: Interface) -> None:
        self._interface = interface
        self._channel.send("accept", interface=interface)

    def drain(self) -> None:
        self._is_stopping = True
        self._channel.send("stop")

    def hang_up(self) -> None:
        """The front then writes what is left of the log, and exits."""
        self._is_stopping = True
        self._close_channel()

    def kill(self) -> None:
        if self._pid is not None:
            os.kill(self._pid, signal.SIGKILL)

    def _start(self) -> None:
        ours, theirs = (end.detach() for end in socket.socketpair())
        self._channel = Channel(ours)
        self._pid: int | None = spawn_front(theirs)
        self._started_at = time.monotonic()
        self._events.watch_child(self._pid, self._handle_exit)
        self._events.watch(ours, self.read_messages)
        config = {name: getattr(self._settings, name) for name in _CONFIG}
        self._channel.send("start", version=_native.VERSION, config=config)
        for listener in self._listeners:
            self._channel.send("listen", [listener.socket.fileno()])
        if self._plan:
            self._channel.send("plan", **self._plan)

    def _close_channel(self) -> None:
        self._events.unwatch(self._channel.fileno())
        self._channel.close()

    def _handle_exit(self, status: int | None) -> None:
        self._pid = None
        self._close_channel()
        if self._is_stopping:
            return
        was_short = time.monotonic() - self._started_at < _SHORT_LIFE
        self._short_lives = self._short_lives + 1 if was_short else 0
        if self._interface is None or self._short_lives >= _MAX_SHORT_LIVES:
            raise ForebayError(f"the front {describe_exit(status)}")
        self._start()
        self.log("error", f"the front {describe_exit(status)}, with its connections; restarted it")
        self.accept(self._interface)
        self.on_restart()
