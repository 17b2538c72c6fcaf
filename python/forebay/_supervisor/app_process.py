"""A process that holds the app: the template, or a worker."""

import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from itertools import count

from forebay import _native
from forebay._channel import Channel, Message
from forebay._settings import Settings
from forebay._supervisor.events import Events
from forebay._supervisor.spawn import spawn_app

_numbers = count()


class State(Enum):
    IMPORTING = auto()
    TEMPLATE = auto()
    STARTING = auto()
    SERVING = auto()
    # It is expected to exit, and no longer counts.
    LEAVING = auto()


class AppProcess:
    """It has a channel, and a lifeline: a socket that closes if it dies, and kills it if closed."""

    def __init__(
        self,
        events: Events,
        on_message: Callable[["AppProcess", Message], None],
        on_exit: Callable[["AppProcess", int | None], None],
    ) -> None:
        self.state = State.IMPORTING
        self.pid: int | None = None
        self.started_at = time.monotonic()
        self._events = events
        self._on_message = on_message
        self._on_exit = on_exit
        self._number = next(_numbers)
        self._is_own_child = False
        self._has_exited = False
        self._is_exit_awaited = False
        self._parent: AppProcess | None = None
        self._children: dict[int, AppProcess] = {}

    def spawn(self, settings: Settings) -> None:
        """Start it as a new interpreter, which imports the app."""
        self.pid, self._is_own_child = spawn_app(*self._connect()), True
        self._events.watch_child(self.pid, self._handle_exit)
        self.channel.send(
            "start", version=_native.VERSION, settings=settings.to_json(), argv=sys.argv
        )

    def fork_from(self, template: "AppProcess") -> None:
        self.state, self._parent = State.STARTING, template
        template._children[self._number] = self
        theirs = self._connect()
        template.channel.send("fork", theirs, number=self._number)
        for descriptor in theirs:
            os.close(descriptor)
        self._events.watch(self._lifeline.fileno(), self._check_lifeline)

    def close_channel(self) -> None:
        self._events.unwatch(self.channel.fileno())
        self.channel.close()

    def kill(self) -> None:
        self.state = State.LEAVING
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)
        # Only its parent can signal it with no risk that the pid is by now another's.
        if self._is_own_child and self.pid and not self._has_exited:
            os.kill(self.pid, signal.SIGKILL)
        elif self._parent:
            self._ask_for_exit(self._parent)

    def _connect(self) -> tuple[int, int]:
        ours, its_channel = (end.detach() for end in socket.socketpair())
        self.channel = Channel(ours)
        self._lifeline, its_lifeline = socket.socketpair()
        self._lifeline.setblocking(False)
        self._events.watch(ours, self._read_channel)
        return its_channel, its_lifeline.detach()

    def _read_channel(self) -> None:
        for message in self.channel.received():
            if message["type"] != "reaped":
                self._on_message(self, message)
            elif child := self._children.pop(message["number"], None):
                child.pid = message["pid"]
                child._handle_exit(message["status"])
        if self.channel.has_ended:
            self.close_channel()

    def _check_lifeline(self) -> None:
        try:
            if self._lifeline.recv(1):
                return
        except BlockingIOError:
            return
        except OSError:
            pass
        self._events.unwatch(self._lifeline.fileno())
        if self._parent:
            self._ask_for_exit(self._parent)
        else:
            self._handle_exit(None)

    def _ask_for_exit(self, parent: "AppProcess") -> None:
        if not self._is_exit_awaited:
            self._is_exit_awaited = True
            parent.channel.send("reap", number=self._number)

    def _handle_exit(self, status: int | None) -> None:
        self._has_exited = True
        self._events.unwatch(self._lifeline.fileno())
        self._lifeline.close()
        # Its last words may say why.
        try:
            self._read_channel()
        finally:
            self.close_channel()
            for orphan in self._children.values():
                orphan._parent = None
                self._events.watch(orphan._lifeline.fileno(), orphan._check_lifeline)
            self._on_exit(self, status)
