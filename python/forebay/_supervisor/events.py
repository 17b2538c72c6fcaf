"""Waits for whatever comes next: a signal, a message or a child's exit."""

import os
import select
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from forebay._errors import ForebayError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGUSR1)


class Events:
    def __init__(self, signals: socket.socket) -> None:
        self._signals = signals
        self._readers: dict[int, Callable[[], None]] = {}
        self._children: dict[int, Callable[[int | None], None]] = {}

    def watch(self, descriptor: int, on_readable: Callable[[], None]) -> None:
        """The callback must allow for there being nothing to read."""
        self._readers[descriptor] = on_readable

    def unwatch(self, descriptor: int) -> None:
        self._readers.pop(descriptor, None)

    def watch_child(self, pid: int, on_exit: Callable[[int | None], None]) -> None:
        """The callback gets the wait status, if it is known."""
        self._children[pid] = on_exit

    def wait(self, timeout: float | None) -> list[signal.Signals]:
        """Run the callbacks that are due, and return the signals that have come."""
        poll = select.poll()
        for descriptor in (self._signals.fileno(), *self._readers):
            poll.register(descriptor, select.POLLIN)
        # poll() takes no more than about 24 days.
        ready = poll.poll(None if timeout is None else min(max(timeout, 0), 3600) * 1000)
        numbers = b""
        with suppress(BlockingIOError):
            numbers = self._signals.recv(4096)
        for descriptor, _ in ready:
            if on_readable := self._readers.get(descriptor):
                on_readable()
        self._reap()
        return [signal.Signals(number) for number in numbers if number in STOP_SIGNALS]

    def _reap(self) -> None:
        # PID 1 inherits every orphan. Any other process may have children that are not ours.
        if os.getpid() == 1:
            with suppress(ChildProcessError):
                while (found := os.waitpid(-1, os.WNOHANG))[0]:
                    if on_exit := self._children.pop(found[0], None):
                        on_exit(found[1])
        for pid in list(self._children):
            try:
                has_exited, status = os.waitpid(pid, os.WNOHANG)
            except ChildProcessError:
                self._children.pop(pid)(None)
                continue
            if has_exited:
                self._children.pop(pid)(status)


@contextmanager
def taking_signals() -> Iterator[Events]:
    """Put the caller's handlers back afterwards."""
    with ExitStack() as stack:
        reader, writer = map(stack.enter_context, socket.socketpair())
        reader.setblocking(False)
        writer.setblocking(False)
        try:
            previous = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        except ValueError:
            raise ForebayError("call forebay.serve() on the main thread, for signals") from None
        stack.callback(signal.set_wakeup_fd, previous)
        numbers = (*STOP_SIGNALS, signal.SIGCHLD)
        for number in numbers:
            handler = signal.signal(number, lambda *_: None)
            stack.callback(signal.signal, number, signal.SIG_DFL if handler is None else handler)
        mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield Events(reader)


def describe_exit(status: int | None) -> str:
    if status is None:
        return "ended"
    code = os.waitstatus_to_exitcode(status)
    if code >= 0:
        return f"exited with status {code}"
    try:
        name = signal.Signals(-code).name
    except ValueError:
        name = f"signal {-code}"
    return f"was killed by {name}" + (", perhaps for lack of memory" * (name == "SIGKILL"))
