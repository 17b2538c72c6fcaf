"""Tells when many CPU-bound requests share one interpreter, and had better run in turn.

The front keeps that from happening, except with a cold flood of requests that wait before they
compute. Python gives each 5 ms at a time, so all finish late and together, and hold their database
connections until then. With long turns at the GIL they finish one by one.

But then every other thread waits long too. So it takes clear evidence, and lasts only while it is
seen to help.
"""

from collections.abc import Mapping
from typing import NamedTuple

FEWEST_RIVALS = 16
# Longer than a request is likely to take, since all would need a second turn.
LONG_INTERVAL = 5.0
# Waits for the GIL: shorter than one usual turn, and as long as several.
_PROMPT = 0.004
_LATE = 0.04
# As for a heavy route.
_RIVALS_CPU = 0.01
_MOST_FINISHED = 0.1
_LARGEST_SHARE = 0.25
_PATIENCE = 2 * LONG_INTERVAL


class Sample(NamedTuple):
    """In seconds. The CPU clocks are the process's, and that of each request's thread."""

    now: float
    waited_for_gil: float
    cpu: float
    requests: Mapping[int, float]

    def cpu_since(self, clocks: Mapping[int, float]) -> dict[int, float]:
        return {key: cpu - clocks[key] for key, cpu in self.requests.items() if key in clocks}


class PileUp:
    """The requests that are to run in turn, judged from one sample after another."""

    def __init__(self) -> None:
        self.rivals: set[int] = set()
        # Long turns did not finish these, so they are not tried again.
        self._endless: set[int] = set()
        self._last = Sample(0.0, 0.0, 0.0, {})
        self._progress_at = 0.0
        # Each request's clock at first sight, since the GIL was last free or requests flowed.
        self._seen: dict[int, float] = {}

    def handle(self, sample: Sample) -> None:
        last, self._last = self._last, sample
        self._endless.intersection_update(sample.requests)
        if sample.waited_for_gil < _PROMPT:
            self._begin_again(sample)
        elif self.rivals:
            self._follow(sample)
        else:
            self._find(last, sample)

    def _begin_again(self, sample: Sample) -> None:
        self.rivals, self._seen = set(), dict(sample.requests)

    def _find(self, last: Sample, sample: Sample) -> None:
        self._seen = {**sample.requests, **self._seen}
        if len(sample.requests) < (1 - _MOST_FINISHED) * len(self._seen):
            self._begin_again(sample)
        elif sample.waited_for_gil >= _LATE and _is_shared_evenly(last, sample):
            used = sample.cpu_since(self._seen)
            rivals = {request for request in used if used[request] >= _RIVALS_CPU} - self._endless
            if len(rivals) >= max(FEWEST_RIVALS, len(used) / 2):
                self.rivals, self._progress_at = rivals, sample.now

    def _follow(self, sample: Sample) -> None:
        left = self.rivals.intersection(sample.requests)
        if len(left) <= 1:
            self._begin_again(sample)
        elif left != self.rivals:
            self.rivals, self._progress_at = left, sample.now
        elif sample.now - self._progress_at >= _PATIENCE:
            self._endless |= left
            self._begin_again(sample)


def _is_shared_evenly(last: Sample, sample: Sample) -> bool:
    """Beside one heavy request, or a busy thread of the app's, long turns only delay the rest."""
    total, used = sample.cpu - last.cpu, sample.cpu_since(last.requests).values()
    return max([*used, total - sum(used)]) <= _LARGEST_SHARE * total
