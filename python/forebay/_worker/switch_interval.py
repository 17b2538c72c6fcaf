"""Lengthens the GIL's switch interval during a pile-up, from the thread that takes the links."""

import os
import select
import sys
import time
from collections.abc import Callable, Sized
from contextlib import suppress

from forebay._native import WsgiLink
from forebay._unpatched import get_ident, poll
from forebay._worker.link_threads import apps_own_threads
from forebay._worker.pile_up import FEWEST_RIVALS, LONG_INTERVAL, PileUp, Sample

_LOOK_PERIOD = 0.25
_USUAL_INTERVAL = 0.005


class SwitchInterval:
    """It leaves alone an app that has chosen a switch interval, or has threads of its own."""

    def __init__(self, threads: Sized, log: Callable[[str, str], None]) -> None:
        self._threads = threads
        self._log = log
        self._clocks: dict[WsgiLink, int] = {}
        self._pile_up = PileUp()
        self._next_look = float("-inf")
        self._is_long = False
        os.register_at_fork(after_in_child=self.restore)

    def add(self, link: WsgiLink) -> None:
        """Call it on the link's thread, as asking for the clock of one that has ended may crash."""
        # macOS has no such clocks, and so no long interval.
        if find_clock := getattr(time, "pthread_getcpuclockid", None):
            self._clocks[link] = find_clock(get_ident())

    def remove(self, link: WsgiLink) -> None:
        self._clocks.pop(link, None)

    def wait(self, descriptor: int) -> None:
        """Return when there may be something to read."""
        poller = poll()
        poller.register(descriptor, select.POLLIN)
        while not poller.poll(self._milliseconds_to_wait()):
            self.look()

    def look(self) -> None:
        if not self._needs_looks() or (now := time.monotonic()) < self._next_look:
            return
        # This thread woke in time, so the rest is its wait for the GIL.
        waited, self._next_look = now - self._next_look, now + _LOOK_PERIOD
        self._pile_up.handle(Sample(now, waited, time.process_time(), self._read_clocks()))
        # A thread that renews a lease or sends a heartbeat cannot wait until the pile is gone.
        if not self._pile_up.rivals or apps_own_threads():
            self.restore()
        elif _interval_is(_USUAL_INTERVAL):
            # Before the change, since writing gives up the GIL.
            self._log(
                "info",
                f"worker {os.getpid()} runs {len(self._pile_up.rivals)} requests in turn: all are "
                "computing, and would finish late together; --max-concurrency lets fewer in",
            )
            self._is_long = True
            sys.setswitchinterval(LONG_INTERVAL)

    def restore(self) -> None:
        if self._is_long and _interval_is(LONG_INTERVAL):
            sys.setswitchinterval(_USUAL_INTERVAL)
        self._is_long = False

    def _needs_looks(self) -> bool:
        return self._is_long or len(self._threads) >= FEWEST_RIVALS

    def _milliseconds_to_wait(self) -> float | None:
        return 1000 * max(0.0, self._next_look - time.monotonic()) if self._needs_looks() else None

    def _read_clocks(self) -> dict[int, float]:
        readings = {}
        for link, clock in self._clocks.copy().items():
            if request := link.request:
                # The thread may have just ended.
                with suppress(OSError):
                    readings[request] = time.clock_gettime(clock)
        return readings


def _interval_is(seconds: float) -> bool:
    # Python keeps it in whole microseconds.
    return abs(sys.getswitchinterval() - seconds) < 2e-6
