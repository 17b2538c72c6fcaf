"""Which workers are due to be replaced, and why."""

import os
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from forebay._settings import Settings
from forebay._sizing import format_size
from forebay._supervisor.app_process import AppProcess
from forebay._supervisor.events import Events
from forebay._supervisor.front import Front
from forebay._supervisor.room import private_memory

# Workers that start together should not come due together, here or in other replicas.
_SPREAD = 0.1
_GOLDEN_RATIO = 0.618034
_CHECK = 0.5


class Due(NamedTuple):
    reason: str
    is_urgent: bool = False
    # For a reload that is under way, which will replace the worker anyway.
    can_wait: bool = False
    exit_reason: str = "recycle"


class _Limits(NamedTuple):
    requests: int | None
    age: float | None
    memory: int | None


class Recycling:
    def __init__(
        self,
        settings: Settings,
        front: Front,
        events: Events,
        serving: Callable[[], list[AppProcess]],
    ) -> None:
        self._settings = settings
        self._front = front
        self._events = events
        self._serving = serving
        self._numbers = count(os.urandom(1)[0])
        self._limits: dict[AppProcess, _Limits] = {}
        self._due: dict[AppProcess, Due] = {}
        self._has_warned = False
        if settings.max_worker_age or settings.max_worker_memory:
            self._check()

    def enrol(self, worker: AppProcess) -> int | None:
        """Return how many requests the worker may serve, which the front counts."""
        stretch = 1 + _SPREAD * (next(self._numbers) * _GOLDEN_RATIO % 1)
        requests, age = self._settings.max_requests, self._settings.max_worker_age
        self._limits = {other: self._limits[other] for other in self._serving() if other != worker}
        self._limits[worker] = _Limits(
            requests and int(requests * stretch), age and age * stretch, self._memory_limit(worker)
        )
        return self._limits[worker].requests

    def due(self) -> dict[AppProcess, Due]:
        """Those that are stuck come first, and then those that have been due longest."""
        serving = self._serving()
        self._due = {worker: why for worker, why in self._due.items() if worker in serving}
        return dict(sorted(self._due.items(), key=lambda item: not item[1].is_urgent))

    def handle_worn(self, worker: AppProcess) -> None:
        if limits := self._limits.get(worker):
            reason = f"it has served {limits.requests} requests (--max-requests)"
            self._due.setdefault(worker, Due(reason, can_wait=True))

    def handle_timeout(self, worker: AppProcess, reason: str) -> None:
        self._due[worker] = Due(f"{reason} (--timeout)", is_urgent=True, exit_reason="timeout")

    def handle_wrong_threads(self, worker: AppProcess) -> None:
        self._due.setdefault(worker, Due("it runs requests on threads", can_wait=True))

    def _memory_limit(self, worker: AppProcess) -> int | None:
        limit = self._settings.max_worker_memory
        if limit is None or (size := worker.fresh_size) < limit:
            return limit
        if not self._has_warned:
            self._has_warned = True
            self._front.log(
                "warning",
                f"a new worker already takes {format_size(size)}, above --max-worker-memory "
                f"{format_size(limit)}; it is replaced only if it grows by that much again",
            )
        return size + limit

    def _check(self) -> None:
        now = self._events.now()
        self._events.call_later(_CHECK, self._check)
        for worker in self._serving():
            if worker in self._due:
                continue
            limits, age = self._limits[worker], now - worker.ready_at
            if limits.age and age >= limits.age:
                reason = f"it has served for {age:.0f}s (--max-worker-age)"
                self._due[worker] = Due(reason, can_wait=True)
            elif limits.memory and (size := private_memory(worker)) > limits.memory:
                self._due[worker] = Due(
                    f"it has grown to {format_size(size)} (--max-worker-memory)"
                )
