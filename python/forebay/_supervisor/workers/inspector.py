"""Finds out what an app's process is doing, or was doing when it died."""

import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import FileIO
from itertools import count
from typing import NamedTuple

from forebay import _native
from forebay._audit.finding import Finding
from forebay._channel import Channel, Message
from forebay._gil import STARTS_OFF
from forebay._stacks.dumps import format_dump
from forebay._supervisor.events import Events

_MAX_DUMP = 1024 * 1024
_MAX_STACKS = 200
# For the worker's thread to get the GIL at all, then to answer, and for a dump to be written.
GIL_PATIENCE = 1.0
_HELD = (
    "a thread keeps computing"
    if STARTS_OFF
    else "the GIL is held, by a long call or by busy threads"
)
_ANSWER_PATIENCE = 5.0
_DUMP_TIME = 0.1
# A large worker takes a while to make the snapshot that is dumped.
_DUMP_LOOKS = 5


class Stacks(NamedTuple):
    by_request: dict[int, str]
    # What stands in for those that are missing.
    general: str | None

    def of(self, request: int) -> str | None:
        return self.by_request.get(request) or self.general


class Inspector:
    """The other end is `_worker.inspection`, and `dump` is where faulthandler writes there."""

    def __init__(self, events: Events, connection: socket.socket, dump: FileIO) -> None:
        self._events = events
        self._channel = Channel(connection.detach())
        # Once it has crashed, such as "Segmentation fault".
        self.fatal_error: str | None = None
        self._dump = dump
        self._dump_signal: tuple[int, int, int] | None = None
        # In its place, where one thread of another process cannot be signalled.
        self._dump_pipe: FileIO | None = None
        self.on_finding: Callable[[Finding], None] = lambda _: None
        self._questions: dict[int, Callable[[Message | None], None]] = {}
        self._numbers = count()
        # The open questions that the worker has begun on. It may pass one over.
        self._seen: set[int] = set()
        self._awaiting_dump: list[int] = []
        events.watch(self._channel.fileno(), self._read)

    def ask(
        self,
        requests: Sequence[int],
        on_answer: Callable[[Stacks], None],
        patience: float = GIL_PATIENCE,
    ) -> None:
        """With no requests, ask for every thread that is in the app."""

        def handle(answer: Message | None) -> None:
            answer = answer or {"by_request": [], "general": None}
            on_answer(Stacks(dict(answer["by_request"]), answer["general"]))

        if (number := self._put("stacks", handle, requests=requests[:_MAX_STACKS])) is not None:
            self._events.call_later(patience, lambda: self._check_seen(number))

    def query(
        self,
        kind: str,
        on_answer: Callable[[Message | None], None],
        patience: float = GIL_PATIENCE,
        **fields: object,
    ) -> None:
        """Any other question that `Worker` answers. None means that it did not, in time."""
        if (number := self._put(kind, on_answer, **fields)) is not None:
            self._events.call_later(patience, lambda: self._settle(number, None))

    def abandon(self) -> None:
        """Have the worker exit without its requests."""
        self._send("abandon")

    def close(self) -> str | None:
        """Call once the process has ended. Return the stack that its crash left, if any."""
        self._close_channel()
        for number in list(self._questions):
            self._settle(number, None)
        with self._dump:
            raw = self._take_dump()
        # Anything before that is the answer to a question.
        _, marker, report = raw.partition(b"Fatal Python error")
        self.fatal_error = report.partition(b"\n")[0][:100].decode(errors="replace").strip(": ")
        return format_dump(marker + report)

    def _put(
        self, kind: str, on_answer: Callable[[Message | None], None], **fields: object
    ) -> int | None:
        if self._dump.closed:
            on_answer(None)
            return None
        number = next(self._numbers)
        self._questions[number] = on_answer
        self._send(kind, number=number, **fields)
        return number

    def _send(self, kind: str, **fields: object) -> None:
        if not self._channel.has_ended and self._channel.has_room():
            self._channel.send(kind, (), **fields)

    def _read(self) -> None:
        for message in self._channel.received():
            if message["type"] == "dumps":
                self._dump_signal = message["pid"], message["thread"], message["signal"]
            elif message["type"] == "dump_pipe":
                with suppress(OSError):
                    self._dump_pipe = FileIO(self._channel.take_descriptors(1)[0], "w")
                    os.set_blocking(self._dump_pipe.fileno(), False)
            elif message["type"] == "seen":
                self._seen |= {message["number"]} & self._questions.keys()
            elif message["type"] == "finding":
                self.on_finding(Finding.from_json(message["finding"]))
            else:
                self._settle(message["number"], message["answer"])
        if self._channel.has_ended:
            self._close_channel()

    def _close_channel(self) -> None:
        if self._dump_pipe:
            self._dump_pipe.close()
        self._dump_signal = self._dump_pipe = None
        self._events.unwatch(self._channel.fileno())
        self._channel.close()

    def _check_seen(self, number: int) -> None:
        if number not in self._questions:
            return
        if number in self._seen:
            self._events.call_later(_ANSWER_PATIENCE, lambda: self._settle(number, None))
            return
        if not self._awaiting_dump:
            with suppress(OSError):
                if self._dump_signal:
                    _native.signal_thread(*self._dump_signal)
                elif self._dump_pipe:
                    self._dump_pipe.write(b"?")
            self._events.call_later(_DUMP_TIME, self._answer_with_dump)
        self._awaiting_dump.append(number)

    def _answer_with_dump(self, looks: int = _DUMP_LOOKS) -> None:
        is_awaited = (self._dump_signal or self._dump_pipe) and not self._dump.closed and looks > 1
        if is_awaited and not os.fstat(self._dump.fileno()).st_size:
            self._events.call_later(_DUMP_TIME, lambda: self._answer_with_dump(looks - 1))
            return
        numbers, self._awaiting_dump = self._awaiting_dump, []
        if self._dump.closed:
            return
        general = "  the worker does not answer"
        if threads := format_dump(self._take_dump()):
            general = f"  {_HELD}, among these:\n{threads}"
        for number in numbers:
            self._settle(number, {"by_request": [], "general": general})

    def _take_dump(self) -> bytes:
        raw = os.pread(self._dump.fileno(), _MAX_DUMP, 0)
        self._dump.truncate(0)
        return raw

    def _settle(self, number: int, answer: Message | None) -> None:
        self._seen.discard(number)
        if on_answer := self._questions.pop(number, None):
            on_answer(answer)
