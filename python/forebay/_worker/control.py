"""A worker's channel: to the supervisor until the worker is ready, and then to the front."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn, TypeVar

from forebay import _native
from forebay._app import format_app_error
from forebay._app.log_events import unmarked
from forebay._audit.finding import Finding
from forebay._channel import Channel, Message
from forebay._errors import ForebayError
from forebay._gil import gil
from forebay._unpatched import RLock

_SHORTAGE_WARNING_INTERVAL = 60.0
# A chain of causes may be a loop.
_MAX_CAUSES = 32

_T = TypeVar("_T")


class Control:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        # A finaliser or a signal handler may log in the middle of another line's formatting.
        self._sending = RLock()
        self._next_shortage_warning = float("-inf")
        self._serial_share = 1.0
        self._has_front = False
        # It is shown the tracebacks that pass through here.
        self.on_error: Callable[[str], None] = lambda _: None

    def announce(
        self,
        loop: str | None = None,
        findings: Sequence[Finding] = (),
        wait: Callable[[int], None] | None = None,
    ) -> Iterator[list[int]]:
        """Say that the worker is ready, and yield each link's socket and memory as it comes.

        It ends when the worker is to exit, which may be before the first link. After the first,
        `wait` is called with the channel's descriptor in place of blocking.
        """
        # Until the first link, a line of the log might be read by the supervisor and lost.
        with self._sending:
            self._channel.send("ready", pid=os.getpid(), loop=loop, findings=findings)
            message = self._receive()
            self._has_front = True
            if message and not _native.LINUX_CALLS:
                with suppress(OSError):
                    # It stays open here, as `InFlight` explains.
                    self._channel.send("clock", [_native.report_cpu_time()])
            if self._serial_share < 1:
                self.tell_serial_share(self._serial_share)
        while message is not None:
            if not _native.LINUX_CALLS:
                # See `InFlight`.
                self.tell("received")
            try:
                descriptors = self._channel.take_descriptors(2)
            except OSError as error:
                self.report_lost_link(error.strerror)
            else:
                yield descriptors
            message = self._receive(wait)

    def report_lost_link(self, reason: object) -> None:
        """The front sees the link close, and sends its requests elsewhere."""
        if (now := time.monotonic()) >= self._next_shortage_warning:
            self._next_shortage_warning = now + _SHORTAGE_WARNING_INTERVAL
            self.log("warning", f"worker {os.getpid()} cannot take more requests at once: {reason}")

    def tell(self, kind: str, **fields: object) -> None:
        """The supervisor until the worker is ready, and then the front."""
        with self._sending:
            self._channel.send(kind, (), **fields)

    def tell_serial_share(self, share: float) -> None:
        """How much of its requests' CPU time only one thread at a time can use."""
        with self._sending:
            self._serial_share = share if gil.is_off else 1.0
            if self._has_front:
                self._channel.send("serial", share=self._serial_share)

    def fail(self, error: ForebayError) -> None:
        self.tell("failed", text=str(error), exit_status=error.exit_status)

    def log(self, level: str, text: str) -> None:
        """The front takes the text at once, whether or not anybody reads the log."""
        if not _native.is_forked_child():
            if level in ("error", "app"):
                self.on_error(unmarked(text))
            with self._sending:
                if self._channel.send_log(level, text):
                    return
        if level != "debug":
            with suppress(Exception):
                print(text, file=sys.stderr, flush=True)

    def report(self, subject: str, error: BaseException) -> None:
        """Log what the app raised."""
        if _native.is_forked_child():
            _exit_as_python_would(error)
        if _is_departure(error):
            self.log("debug", f"{subject} ended early: its client left")
        else:
            self.log("error", f"{subject} failed:\n{format_app_error(error)}")

    def wait_regardless(self, subject: str, wait: Callable[[], _T]) -> _T:
        """Report whatever is thrown into the wait, and wait again."""
        while True:
            try:
                return wait()
            except BaseException as error:
                self.report(subject, error)

    def _receive(self, wait: Callable[[int], None] | None = None) -> Message | None:
        # The app's signal handlers run on the main thread, which mostly waits here.
        return self.wait_regardless("a signal handler", partial(self._channel.receive, wait))


def _is_departure(error: BaseException | None, depth: int = 0) -> bool:
    if error is None or depth == _MAX_CAUSES:
        return False
    if isinstance(error, _native.ClientGone):
        return True
    name = type(error).__name__
    if name.endswith("ExceptionGroup"):
        return all(_is_departure(each, depth + 1) for each in getattr(error, "exceptions", [None]))
    # Frameworks turn the server's error into their own. Starlette's ClientDisconnect does so
    # without `from`, but any other error that merely followed it is the app's own.
    cause = error.__context__ if "Disconnect" in name else error.__cause__
    return _is_departure(cause, depth + 1)


def _exit_as_python_would(error: BaseException) -> NoReturn:
    """End a child of the app, whose exception has reached the frames of its parent's server."""
    status = (error.code or 0) if isinstance(error, SystemExit) else format_app_error(error)
    with suppress(Exception):
        if not isinstance(status, int):
            print(status, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status & 0xFF if isinstance(status, int) else 1)
