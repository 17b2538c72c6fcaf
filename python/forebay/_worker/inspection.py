"""A thread that answers the supervisor's `Inspector`, even while the app is stuck."""

import faulthandler
import os
import signal
from _thread import get_native_id
from collections.abc import Callable, Iterable
from contextlib import suppress

from forebay import _native
from forebay._channel import Channel, Message
from forebay._gil import gil
from forebay._profile.moment import native_ids, read_states
from forebay._unpatched import allocate_lock, close, start_new_thread, start_quiet_thread

_LOOKS = 5
_BETWEEN_LOOKS = 0.02


class InspectionThread:
    """`threading` does not know of its thread, so the app neither sees it nor waits for it."""

    def __init__(
        self,
        channel: Channel,
        dump: int,
        answer: Callable[[Message], Message],
        abandon: Callable[[], None],
    ) -> None:
        self._channel = channel
        self._dump = dump
        self._answer = answer
        self._abandon = abandon
        self._sending = allocate_lock()

    def tell(self, kind: str, **fields: object) -> None:
        """Any thread may."""
        with self._sending:
            self._channel.send(kind, (), **fields)

    def start(self) -> None:
        usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        start_quiet_thread(lambda: self._run(usual_mask))

    def _run(self, usual_mask: Iterable[int]) -> None:
        self._offer_dumps()
        # It is idle nearly always, so it also gives back the memory that the app has freed.
        while order := self._channel.receive(_native.trim_until_readable):
            if order["type"] == "abandon":
                self._begin_abandoning(usual_mask)
                continue
            if order["type"] == "stacks" and gil.is_off and not _can_stop_the_threads():
                continue
            self.tell("seen", number=order["number"])
            # What it looks at may change under it. The supervisor takes silence for no answer.
            with suppress(Exception):
                self.tell("answer", number=order["number"], answer=self._answer(order))

    def _begin_abandoning(self, usual_mask: Iterable[int]) -> None:
        def abandon() -> None:
            # The app's exit handlers may run here, and their children inherit the mask.
            signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)
            self._abandon()

        try:
            start_new_thread(abandon, ())
        except (RuntimeError, MemoryError):
            abandon()

    def _offer_dumps(self) -> None:
        """A signal handler needs no GIL, and on this thread it interrupts none of the app's."""
        if _native.LINUX_CALLS:
            number = signal.SIGRTMAX - 3
            faulthandler.register(number, self._dump, all_threads=True)
            # It reads frames unlocked, and a busy interpreter may be freeing them.
            _native.handle_in_a_snapshot(number)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
            self.tell("dumps", pid=os.getpid(), thread=get_native_id(), signal=number)
        else:
            with suppress(OSError):
                self._offer_dumps_by_pipe()

    def _offer_dumps_by_pipe(self) -> None:
        """The signal is never sent. It is only the way to faulthandler's function."""
        if signal.getsignal(number := signal.SIGVTALRM) != signal.SIG_DFL:
            return
        # In a fork, the descriptor itself turns into /dev/null.
        faulthandler.register(number, os.dup(self._dump), all_threads=True)
        asks, theirs = os.pipe()
        start_quiet_thread(lambda: _native.handle_in_a_snapshot_when_asked(number, asks))
        with self._sending:
            self._channel.send("dump_pipe", [theirs])
        close(theirs)


def _can_stop_the_threads() -> bool:
    """One that keeps computing may be in a long C call, for whose end all the others would wait.

    The supervisor takes a dump of a worker that does not answer, and that stops none of them.
    """
    busy = native_ids()
    for _ in range(_LOOKS):
        states = read_states(busy, _BETWEEN_LOOKS)
        if not (busy := {it: busy[it] for it in busy if states[it] == "computing"}):
            # It may yet hang here, and must not have said that it has seen the question.
            _native.peek([])
            return True
    return False
