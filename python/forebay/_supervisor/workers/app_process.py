"""A process that holds the app: the template, or a worker."""

import os
import signal
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from itertools import count

from forebay._assignment import Assignment
from forebay._channel import Channel, InFlight, Message
from forebay._supervisor.events import Events, Timer
from forebay._supervisor.launch.scratch import scratch_file
from forebay._supervisor.workers.inspector import Inspector

_numbers = count()


class State(Enum):
    IMPORTING = auto()
    TEMPLATE = auto()
    STARTING = auto()
    # The front has yet to be told of it.
    READY = auto()
    SERVING = auto()
    # It no longer counts, and is finishing its requests.
    DRAINING = auto()
    # It has been told to exit.
    LEAVING = auto()
    KILLED = auto()


COMING = (State.IMPORTING, State.STARTING, State.READY)
GOING = (State.DRAINING, State.LEAVING, State.KILLED)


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
        self.is_template = False
        self.has_threads = False
        # From 1, among the workers of its generation.
        self.worker_number = 0
        self.started_at = events.now()
        # Why it is going, as the metrics have it. None until it has served.
        self.exit_reason: str | None = None
        # It goes only because fewer would do, so its work has no deadline.
        self.is_spare = False
        # Its private memory when it was ready.
        self.fresh_size = 0
        # Once it has ended: where it was, if it crashed.
        self.last_stack: str | None = None
        self._events = events
        self._on_message = on_message
        self._on_exit = on_exit
        self._number = next(_numbers)
        self._is_own_child = False
        self.has_exited = False
        self._is_exit_awaited = False
        self._deadline: Timer | None = None
        self._parent: AppProcess | None = None
        self._children: dict[int, AppProcess] = {}
        self._in_flight = InFlight()

    def spawn(self, start_interpreter: Callable[[Sequence[int]], int]) -> None:
        with self._connecting() as theirs:
            self.pid, self._is_own_child = start_interpreter(theirs), True
        self._events.watch_child(self.pid, self._handle_exit)

    def fork_from(self, template: "AppProcess", assignment: Assignment) -> None:
        with self._connecting() as theirs:
            self._in_flight = InFlight(theirs)
            template.channel.send("fork", theirs, number=self._number, assignment=assignment)
        self.state, self._parent = State.STARTING, template
        template._children[self._number] = self
        self._events.watch(self._lifeline.fileno(), self._check_lifeline)

    def close_channel(self) -> None:
        self._events.unwatch(self.channel.fileno())
        self.channel.close()

    def set_deadline(self, seconds: float, on_overdue: Callable[[], None]) -> None:
        """It replaces any earlier one, and lapses when the process ends."""
        self.clear_deadline()
        self._deadline = self._events.call_later(seconds, on_overdue)

    def clear_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()

    def kill(self) -> None:
        self.state = State.KILLED
        self.clear_deadline()
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)
        # Only its parent can signal it with no risk that the pid is by now another's.
        if self._is_own_child and self.pid and not self.has_exited:
            os.kill(self.pid, signal.SIGKILL)
        elif self._parent:
            self._ask_for_exit(self._parent)

    @contextmanager
    def _connecting(self) -> Iterator[list[int]]:
        """Yield the process's ends, in the order of `_worker.Ends`."""
        with ExitStack() as always, ExitStack() as on_failure:
            ours, theirs = [], []
            for _ in range(3):
                our_end, its_end = socket.socketpair()
                ours.append(on_failure.enter_context(our_end))
                theirs.append(always.enter_context(its_end).fileno())
            dump = on_failure.enter_context(scratch_file())
            yield [*theirs, dump.fileno()]
            on_failure.pop_all()
        channel, self._lifeline, inspection = ours
        self._lifeline.setblocking(False)
        self.channel = Channel(channel.detach())
        self.inspector = Inspector(self._events, inspection, dump)
        self._events.watch(self.channel.fileno(), self._read_channel)

    def _read_channel(self) -> None:
        for message in self.channel.received():
            if message["type"] == "received":
                if child := self._children.get(message["number"]):
                    child._in_flight.release()
            elif message["type"] != "reaped":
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
        self.has_exited = True
        self._in_flight.release()
        self._events.unwatch(self._lifeline.fileno())
        self._lifeline.close()
        self.last_stack = self.inspector.close()
        self.clear_deadline()
        # Its last words may say why.
        try:
            self._read_channel()
        finally:
            self.close_channel()
            for orphan in self._children.values():
                orphan._parent = None
                orphan._in_flight.release()
                self._events.watch(orphan._lifeline.fileno(), orphan._check_lifeline)
            self._on_exit(self, status)
