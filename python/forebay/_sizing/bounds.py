"""The fewest and the most workers and threads, from the settings and the app."""

import resource
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from forebay._native import MOST_DESCRIPTORS_IF_UNLIMITED
from forebay._settings import Interface, Settings
from forebay._settings.model import (
    AUTOMATIC_GREENLETS,
    AUTOMATIC_GREENLETS_IN_ALL,
    AUTOMATIC_THREADS,
    AUTOMATIC_THREADS_IN_ALL,
)

# In the front: two for its link, one for its client, and one to spare for other clients.
_DESCRIPTORS_PER_GREENLET = 4


class Threads(NamedTuple):
    """`min` and `max` are for each worker, and `total` is for all of them."""

    min: int
    max: int
    total: int | None = None


class Bounds(NamedTuple):
    min_workers: int
    max_workers: int | None  # None leaves it to the budget.
    threads: Threads | None  # None for an event loop.
    # Where `max_workers` comes from, if not from an option.
    reason: str | None
    warnings: tuple[str, ...]
    # To the front they are threads like any others.
    has_greenlets: bool = False
    # Requests run one at a time on the main thread, and only open streams on the others.
    is_serial: bool = False

    @classmethod
    def from_json(cls, data: Sequence[Any]) -> "Bounds":
        bounds = cls(*data)
        return bounds._replace(threads=bounds.threads and Threads(*bounds.threads))

    @property
    def has_threads(self) -> bool:
        """Whether a worker runs more than its main thread, which it decides as it starts."""
        return bool(self.threads and self.threads.max > 1)

    def describe_threads(self) -> str | None:
        if self.is_serial:
            return "1 thread, and one more for each open stream"
        noun = "greenlet" if self.has_greenlets else "thread"
        return self.threads and _describe_range(self.threads.min, self.threads.max, noun)

    def describe_workers(self) -> str:
        return _describe_range(self.min_workers, self.max_workers, "worker")


def choose_bounds(
    settings: Settings,
    interface: Interface,
    one_process: bool = False,
    one_thread: Literal["requests", "streams too"] | None = None,
) -> Bounds:
    """The last two are the audit's limits."""
    most, reason = most_workers(settings), None
    if one_process:
        most = 1
    elif settings.web_concurrency:
        reason = f"WEB_CONCURRENCY allows no more than {most}"
    is_gevent = interface == "gevent"
    choose = _choose_greenlets if is_gevent else _choose_threads
    threads = None if interface == "asgi" else choose(settings)
    # Where other processes can come, they take the requests that a stream would hold up.
    is_serial = one_thread == "requests" and most == 1
    if one_thread and not is_serial:
        threads = Threads(1, 1)
    warnings = _warnings(settings, interface, threads)
    return Bounds(settings.min_workers, most, threads, reason, warnings, is_gevent, is_serial)


def most_workers(settings: Settings) -> int | None:
    """As far as is known before the app is loaded."""
    match settings.workers:
        case int(most) | (_, most):
            return most
    return settings.web_concurrency


def _choose_threads(settings: Settings) -> Threads:
    match settings.threads:
        case int(count):
            return Threads(count, count)
        case (fewest, most):
            return Threads(fewest, most)
        # As in gunicorn, `--workers N` alone promises one request at a time in each worker.
        case None if isinstance(settings.workers, int):
            return Threads(1, 1)
    total = max(AUTOMATIC_THREADS_IN_ALL, settings.max_concurrency or 0)
    return Threads(1, AUTOMATIC_THREADS, total)


def _choose_greenlets(settings: Settings) -> Threads:
    total = max(AUTOMATIC_GREENLETS_IN_ALL, settings.max_concurrency or 0)
    soft, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptors == resource.RLIM_INFINITY:
        descriptors = max(soft, MOST_DESCRIPTORS_IF_UNLIMITED)
    total = min(total, descriptors // _DESCRIPTORS_PER_GREENLET)
    return Threads(1, min(AUTOMATIC_GREENLETS, total), total)


def _warnings(settings: Settings, interface: Interface, threads: Threads | None) -> tuple[str, ...]:
    warnings = []
    if threads is None and settings.threads is not None:
        warnings.append("--threads is unused, as each worker runs an ASGI app on one event loop")
    if interface == "gevent" and settings.threads is not None:
        warnings.append(
            "--threads is unused, as gevent runs requests in greenlets; --max-concurrency caps them"
        )
    wanted = settings.max_concurrency or 0
    if interface == "gevent" and threads and threads.total and threads.total < wanted:
        warnings.append(
            f"--max-concurrency {wanted} is above the {threads.total} requests that the limit on "
            f"descriptors allows; raise it to {wanted * _DESCRIPTORS_PER_GREENLET} with ulimit -Hn"
        )
    slots = settings.min_workers * (threads.min if threads else 1)
    if settings.max_concurrency and settings.max_concurrency < slots:
        kept = "threads that --workers and --threads keep"
        if slots == settings.min_workers:
            kept = "workers that --workers keeps"
        warnings.append(
            f"--max-concurrency {settings.max_concurrency} is below the {slots} {kept}, "
            "so some will always be idle"
        )
    return tuple(warnings)


def _describe_range(fewest: int, most: int | None, noun: str) -> str:
    if most is None:
        return f"{fewest} or more {noun}s"
    if fewest < most:
        return f"{fewest} to {most} {noun}s"
    return f"{most} {noun}{'s' * (most > 1)}"
