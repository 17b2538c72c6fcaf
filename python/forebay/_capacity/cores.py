"""Who has the cores during a step: the server, the generator, or other programs."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from forebay import _native, _procfs
from forebay._capacity.step import Use

# CPU seconds, and each thread's wait for a core.
_Reading = tuple[float, dict[int, float]]


class CoreMeter:
    def __init__(self, server_pid: int) -> None:
        self._clocks: list[Callable[[], _Reading]] = [
            lambda: _server_clock(server_pid),
            _generator_clock,
        ]
        self._readings = [clock() for clock in self._clocks]
        self._began = time.monotonic()
        self._idle, self._own = _idle_seconds(), time.thread_time()

    def read(self) -> tuple[Use, Use, float]:
        """The server's use, the generator's, and how much of the budget other programs took."""
        readings = [clock() for clock in self._clocks]
        seconds, idle = max(time.monotonic() - self._began, 0.05), _idle_seconds()
        server, generator = (
            _use(before, after, seconds)
            for before, after in zip(self._readings, readings, strict=True)
        )
        if idle is None or self._idle is None:
            return server, generator, 0
        # Under a quota, what others do with the rest of a large machine takes nothing from us.
        spare = (idle - self._idle + time.thread_time() - self._own) / seconds
        return server, generator, max(_native.cpu_budget() - server.ran - generator.ran - spare, 0)


def _use(before: _Reading, after: _Reading, seconds: float) -> Use:
    waited = sum(it - before[1].get(thread, 0) for thread, it in after[1].items())
    return Use(max(after[0] - before[0], 0) / seconds, max(waited, 0) / seconds)


def _server_clock(root: int) -> _Reading:
    family = _procfs.family(root)
    waits = {tid: it for pid in family for tid, it in _native.waits_for_a_core(pid).items()}
    return sum(stat.cpu_seconds for stat in family.values()), waits


def _generator_clock() -> _Reading:
    """Of this process, without the thread that asks."""
    waits = _native.waits_for_a_core(os.getpid())
    waits.pop(threading.get_native_id(), None)
    return time.process_time() - time.thread_time(), waits


def _idle_seconds() -> float | None:
    """Of the cores that this process may use. None where the system does not say."""
    ticks = 0
    if _native.LINUX_CALLS:
        with suppress(OSError, KeyError, ValueError), open("/proc/stat") as file:
            rows = {name: fields for name, *fields in map(str.split, file)}
            # The fourth is idle time, and the fifth is idle time while a disk is awaited.
            ticks = sum(int(it) for cpu in os.sched_getaffinity(0) for it in rows[f"cpu{cpu}"][3:5])
    # Some sandboxes have the file, with every count at zero.
    return ticks / os.sysconf("SC_CLK_TCK") if ticks else None
