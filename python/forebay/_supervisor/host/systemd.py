"""Tells systemd how the server is doing, as sd_notify(3) describes."""

import os
import socket
import time
from contextlib import suppress

# systemd drops a message of more than 4,096 bytes, and a character may take six.
_MAX_STATUS = 600
_NEVER = 2**64 - 1


class Systemd:
    """Without a socket it does nothing. It never waits, and drops what cannot be sent."""

    def __init__(self) -> None:
        # Removed, so that the app cannot speak for the service by accident.
        name = os.environ.pop("NOTIFY_SOCKET", "")
        self.watchdog_period = _watchdog_period(
            os.environ.pop("WATCHDOG_USEC", ""), os.environ.pop("WATCHDOG_PID", "")
        )
        self._address = "\0" + name[1:] if name.startswith("@") else name
        self._socket: socket.socket | None = None
        if name.startswith(("/", "@")):
            with suppress(OSError):
                self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
                self._socket.setblocking(False)
                # Now, since `--user` may not be allowed to.
                self._socket.connect(self._address)

    def ready(self, status: str) -> None:
        """It also ends a reload, whether or not that worked."""
        self._send("READY=1\nSTATUS=" + " ".join(status.split())[:_MAX_STATUS])

    def reloading(self) -> None:
        now = time.clock_gettime_ns(time.CLOCK_MONOTONIC) // 1000
        self._send(f"RELOADING=1\nMONOTONIC_USEC={now}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def alive(self) -> None:
        self._send("WATCHDOG=1")

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    def _send(self, state: str) -> None:
        if self._socket is None:
            return
        message = state.encode(errors="backslashreplace")
        try:
            self._socket.send(message)
        except OSError:
            # The manager may have made its socket anew.
            with suppress(OSError):
                self._socket.connect(self._address)
                self._socket.send(message)


def _watchdog_period(interval: str, pid: str) -> float | None:
    try:
        if 0 < int(interval) < _NEVER and (not pid or int(pid) == os.getpid()):
            return int(interval) / 2e6
    except ValueError:
        pass
    return None
