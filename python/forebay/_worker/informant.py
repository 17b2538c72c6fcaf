"""A thread that tells the supervisor what the worker is doing, even while the app is stuck."""

import faulthandler
import os
import signal
import sys
from _thread import get_native_id
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from forebay import _native
from forebay._channel import Channel
from forebay._unpatched import start_new_thread


class Informant:
    """`threading` does not know of its thread, so the app neither sees it nor waits for it."""

    def __init__(
        self,
        channel: Channel,
        dump: int,
        find_stacks: Callable[[Sequence[int]], Mapping[int, str]],
        find_other_stacks: Callable[[], str],
        abandon: Callable[[float], None],
    ) -> None:
        self._channel = channel
        self._dump = dump
        self._find_stacks = find_stacks
        self._find_other_stacks = find_other_stacks
        self._abandon = abandon

    def start(self) -> None:
        # A signal that went to this thread would not interrupt the main thread's wait.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        # Where no thread can start, the worker can still serve.
        with suppress(RuntimeError, MemoryError):
            start_new_thread(self._run, (mask,))
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _run(self, usual_mask: Iterable[int]) -> None:
        self._offer_dumps()
        while order := self._channel.receive():
            if order["type"] == "abandon":
                # The app's exit handlers may run here, and their children inherit the mask.
                signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)
                self._abandon(order["thread_time"])
                continue
            self._channel.send("seen", number=order["number"])
            stacks = self._find_stacks(order["requests"])
            self._channel.send(
                "stacks",
                number=order["number"],
                by_request=list(stacks.items()),
                general=None if order["requests"] else self._find_other_stacks(),
            )

    def _offer_dumps(self) -> None:
        """A signal handler needs no GIL, and on this thread it interrupts none of the app's."""
        if sys.platform == "linux":
            number = signal.SIGRTMAX - 3
            faulthandler.register(number, self._dump, all_threads=True)
            # It reads frames unlocked, and a busy interpreter may be freeing them.
            _native.handle_in_a_snapshot(number)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
            self._channel.send("dumps", pid=os.getpid(), thread=get_native_id(), signal=number)
