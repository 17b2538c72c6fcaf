"""Takes callers on the control socket, without ever waiting for one."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from forebay._channel import Message
from forebay._control.caller import Caller
from forebay._control.socket_file import NowhereSafe, open_at, open_in_private_place
from forebay._control.wire import encode, peer_of
from forebay._listeners import Listener
from forebay._settings import Settings
from forebay._settings.paths import working_directory

if TYPE_CHECKING:
    from forebay._supervisor.events import Events, Timer

MAX_CALLERS = 32
_ACCEPT_PAUSE = 0.1
_LAST_ANSWERS = 0.5
# Read at import, which comes before `--user` takes effect.
_STARTED_BY = os.geteuid()


class ControlServer:
    def __init__(
        self, settings: Settings, events: Events, on_command: Callable[[Message, Caller], None]
    ) -> None:
        self.path: str | None = None
        self.warning: str | None = None
        self._events = events
        self._on_command = on_command
        self._callers: list[Caller] = []
        self._greeting = _greeting(settings)
        self._listener: Listener | None = None
        self._pause: Timer | None = None
        named = settings.control_socket
        try:
            self._listener = open_at(named) if named else open_in_private_place()
        except NowhereSafe as problems:
            self.warning = (
                "no control socket, so forebay status, reload and stop cannot reach this server "
                f"({problems}); signals still work, and --control-socket names another place"
            )
            return
        self.path = self._listener.path
        self._listen(self._listener.socket)

    def close(self) -> None:
        if self._pause:
            self._pause.cancel()
        if self._listener:
            self._events.unwatch(self._listener.socket.fileno())
            self._listener.close()
            self._listener = None
        deadline = time.monotonic() + _LAST_ANSWERS
        for caller in self._callers:
            caller.flush(deadline - time.monotonic())
            caller.close()

    def _listen(self, listening: socket.socket) -> None:
        self._events.watch(listening.fileno(), lambda: self._accept(listening))

    def _accept(self, listening: socket.socket) -> None:
        try:
            connection, _ = listening.accept()
        except BlockingIOError:
            return
        except OSError:
            # Out of descriptors, the socket stays readable, so watching it would spin.
            self._events.unwatch(listening.fileno())
            self._pause = self._events.call_later(_ACCEPT_PAUSE, lambda: self._listen(listening))
            return
        connection.setblocking(False)
        if not _is_allowed(connection):
            connection.close()
        elif self._make_room():
            self._callers.append(Caller(connection, self._events, self._greeting, self._on_command))
        else:
            text = f"the server has {MAX_CALLERS} commands waiting already; try again later"
            refusal = encode({"type": "answer", "text": text, "exit_status": 1})
            with connection, suppress(OSError):
                connection.send(self._greeting + refusal)

    def _make_room(self) -> bool:
        self._callers = [caller for caller in self._callers if caller.is_connected]
        if len(self._callers) < MAX_CALLERS:
            return True
        silent = next((caller for caller in self._callers if not caller.has_spoken), None)
        if silent:
            silent.close()
        return silent is not None


def _is_allowed(connection: socket.socket) -> bool:
    try:
        return peer_of(connection).uid in (0, os.geteuid())
    except OSError:
        return False


def _greeting(settings: Settings) -> bytes:
    try:
        # A release symlink may move, and then these two part ways.
        directories = [working_directory(), os.getcwd()]
    except OSError:
        directories = []
    return encode(
        {
            "type": "greeting",
            "pid": os.getpid(),
            "app": settings.app,
            "directories": directories,
            "started_by": _STARTED_BY,
        }
    )
