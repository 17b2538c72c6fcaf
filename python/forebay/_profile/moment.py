"""This process's threads at one instant."""

import os
import threading
from collections.abc import Iterable, Sequence
from time import monotonic, process_time, thread_time
from typing import NamedTuple, TypeVar

from forebay._introspect import field
from forebay._native import thread_stacks, thread_states_after
from forebay._profile.states import OF_A_THREAD, WAITS, State
from forebay._unpatched import get_ident, has_green_threads

# A file, a line and a function, as in `Frame`.
Place = tuple[str, int | None, str]
# Oldest first.
Stack = tuple[Place, ...]

# A fork keeps the ident of the thread that made it, and the template forks on this one.
MAIN_THREAD = get_ident()

# Of a core.
_IDLE = 0.03

_T = TypeVar("_T")


class Sighting(NamedTuple):
    # 0 for work that belongs to no request.
    request: int
    stack: Stack
    state: State
    # For how much of all requests' time it stands.
    seconds: float
    # None if it is suspended.
    thread: int | None = None


class Moment(NamedTuple):
    """Each is by thread, for those that were chosen."""

    states: dict[int, State | None]
    stacks: dict[int, Stack]
    # How many threads it stands for.
    weights: dict[int, float]
    # Since the last moment.
    seconds: float

    def sighting(self, request: int, thread: int, start: Stack = ()) -> Sighting:
        """Where the system does not say what a thread does, only its stack can."""
        state, seconds = self.states[thread] or "unknown", self.seconds * self.weights[thread]
        return Sighting(request, start + self.stacks[thread], state, seconds, thread)

    def on_the_loop(self, request: int, start: Stack = ()) -> Sighting:
        sighting = self.sighting(request, MAIN_THREAD, start)
        if sighting.state == "unknown":
            return sighting._replace(state="unknown on a loop")
        is_waiting = sighting.state in (*WAITS, "suspended")
        return sighting._replace(state="blocking") if is_waiting else sighting


class IdleMeter:
    """Where the system does not say what each thread does, it still shows when none computes."""

    def __init__(self) -> None:
        self._began, self._cpu = monotonic(), process_time() - thread_time()

    def is_idle(self) -> bool:
        """Since it was made, and apart from the thread that made it."""
        return process_time() - thread_time() - self._cpu < _IDLE * (monotonic() - self._began)


def stacks_of(threads: Iterable[int]) -> dict[int, Stack]:
    idents = list(threads)
    return dict(zip(idents, thread_stacks(idents), strict=True))


def native_ids() -> dict[int, int]:
    """By each thread's ident. `threading.enumerate` takes a lock, which may be held."""
    # Under gevent they are greenlets.
    threads = {} if has_green_threads() else field(threading, "_active").copy()
    ids = {ident: field(thread, "_native_id") for ident, thread in threads.items()}
    # After a fork, Python has the parent's for it.
    ids[MAIN_THREAD] = os.getpid()
    return {ident: it for ident, it in ids.items() if type(it) is int}


def read_states(threads: dict[int, int], after: float = 0.0) -> dict[int, State | None]:
    numbers = thread_states_after(after, list(threads.values()))
    return {ident: OF_A_THREAD[number] for ident, number in zip(threads, numbers, strict=True)}


def some_of(items: Sequence[_T], most: int, chance: float) -> tuple[Sequence[_T], float]:
    """About `most` of them, each as likely as the next, and how many each stands for."""
    step = -(-len(items) // most) or 1
    return items[int(chance * step) :: step], step
