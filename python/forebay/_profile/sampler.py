"""A thread that looks at a worker's requests some fifty times a second, for as long as it is asked.

A thread that wants the GIL usually gets it only at the holder's next wait, or after 5 ms. Taking
it plainly would so miss every short computation, and charge its time to the wait that follows.
So the sampler takes the GIL a little early, and makes the switch interval short until the instant
that it has chosen.
"""

import os
import sys
from _random import Random
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from time import monotonic, process_time, thread_time
from typing import Any

from forebay._channel import Message
from forebay._native import name_process
from forebay._profile.moment import (
    MAIN_THREAD,
    IdleMeter,
    Moment,
    Sighting,
    Stack,
    native_ids,
    read_states,
    some_of,
    stacks_of,
)
from forebay._profile.states import State
from forebay._stacks.frames import FOREBAY, Frame, app_frames
from forebay._stacks.text import Writer, printable
from forebay._unpatched import allocate_lock, sleep, start_new_thread

_PERIOD = 0.02
# It slows down so as to take no more than one part in this many of a core.
_REST_PER_WORK = 50
# Python's usual switch interval, and ours, which no app would choose.
_LEAD = 0.005
_PROMPT = 0.000107
# After this, one call has held the GIL all along, and its thread must not be let go on.
_LATE = 0.1
# On a busy machine, the threads may have moved on since their states were read. Such a sample is
# dropped, unless there has been none for a while.
_STALE = 0.003
_LONGEST_GAP = 0.25
# It ends by itself this long after the supervisor last asked.
_LEASE = 3.0
# Of those that have a request, and of the others.
_MOST_THREADS = 12
_MAX_NAME = 200
_DATABASES = FOREBAY + "_databases" + os.sep


class Subjects(ABC):
    """The requests of one kind of worker."""

    def begin(self) -> None:  # noqa: B027
        """A profile has begun."""

    def end(self) -> None:  # noqa: B027
        """It is over."""

    def busy_threads(self) -> Iterable[int]:
        """Those that are working for a request now."""
        return ()

    @abstractmethod
    def glimpse(self) -> Any:
        """Which request is where. It must be quick, to be done before the GIL is wanted back."""

    @abstractmethod
    def look(self, moment: Moment, glimpse: Any, chance: float) -> Iterable[Sighting]:
        """`chance` is from 0 to 1."""


class Sampler:
    def __init__(self, subjects: Subjects) -> None:
        self._subjects = subjects
        self._running = allocate_lock()
        self._until = 0.0
        self._seconds: defaultdict[tuple[int, Stack, State], float] = defaultdict(float)
        self._writer = Writer()
        self._sampled_at = self._cpu = 0.0
        self._usual_interval: float | None = None
        os.register_at_fork(after_in_child=self._restore_interval)

    def collect(self, is_last: bool) -> Message:
        """What was seen since the last call. The first call starts the thread."""
        self._until = 0.0 if is_last else monotonic() + _LEASE
        seen, self._seconds = self._seconds, defaultdict(float)
        if not is_last and self._running.acquire(blocking=False):
            seen.clear()
            try:
                start_new_thread(self._run, ())
            except (RuntimeError, MemoryError):
                self._running.release()
        return _pack(seen.copy(), self._writer)

    def _run(self) -> None:
        name_process("forebay-sampler")
        self._subjects.begin()
        try:
            self._sample_until_dismissed()
        finally:
            self._restore_interval()
            self._subjects.end()
            self._writer = Writer()
            self._running.release()

    def _sample_until_dismissed(self) -> None:
        # Its own, as the app's may have been seeded.
        random = Random().random
        self._sampled_at, self._cpu, cost = monotonic(), process_time(), 0.0
        while monotonic() < self._until:
            own = thread_time()
            # At random, or it could fall into step with the app.
            pause = max(_PERIOD, _REST_PER_WORK * cost) * (0.5 + random())
            # What it looks at may change under it.
            try:
                self._sample_at(monotonic() + pause, random())
            except Exception:
                sleep(pause)
            cost += (thread_time() - own - cost) / 4

    def _sample_at(self, instant: float, chance: float) -> None:
        threads, weights = self._choose_threads(chance)
        meter = IdleMeter()
        states = read_states(threads, instant - _LEAD - monotonic())
        is_late = monotonic() > instant + _LATE
        if not is_late:
            threads, weights = self._choose_threads(chance)
            instant = max(instant, monotonic() + _PROMPT)
            if not _is_prompt():
                self._usual_interval = sys.getswitchinterval()
            sys.setswitchinterval(_PROMPT)
            try:
                states = read_states(threads, instant - monotonic())
            finally:
                self._restore_interval()
        glimpse, now, stacks = self._subjects.glimpse(), monotonic(), stacks_of(threads)
        seconds = now - self._sampled_at
        if now > instant + _STALE and not is_late and seconds < _LONGEST_GAP:
            return
        cores = (process_time() - self._cpu) / seconds
        self._sampled_at, self._cpu = now, process_time()
        if None in states.values() and meter.is_idle():
            states = {thread: state or "suspended" for thread, state in states.items()}
        moment = Moment(states, stacks, weights, seconds)
        self._note(moment, [*self._subjects.look(moment, glimpse, chance)], cores)

    def _restore_interval(self) -> None:
        # The app may have set its own meanwhile, or put back ours. Python rounds down.
        if self._usual_interval and _is_prompt():
            sys.setswitchinterval(self._usual_interval + 5e-7)

    def _choose_threads(self, chance: float) -> tuple[dict[int, int], dict[int, float]]:
        """Their native ids and their weights. The main thread is always among them."""
        ids, weights = native_ids(), {MAIN_THREAD: 1.0}
        others = ids.keys() - weights.keys()
        busy = others.intersection(self._subjects.busy_threads())
        for group in (busy, others - busy):
            chosen, weight = some_of(list(group), _MOST_THREADS, chance)
            weights |= dict.fromkeys(chosen, weight)
        return {thread: ids[thread] for thread in weights}, weights

    def _note(self, moment: Moment, sightings: list[Sighting], cores: float) -> None:
        # Threads that compute for no request take the interpreter from those that do.
        strays = moment.states.keys() - {it.thread for it in sightings}
        # With no states and no request, it must be some of them that keep the process busy.
        busy = ("computing",) if sightings else ("computing", None)
        sightings += [moment.sighting(0, it) for it in strays if moment.states[it] in busy]
        # A thread that has woken to try for the GIL looks like one that is running.
        running = sum(state == "computing" for state in moment.states.values())
        share = min(1.0, max(1.0, cores) / max(running, 1))
        for request, stack, state, weight, _ in sightings:
            if state == "computing" and share < 1:
                self._seconds[request, stack, "interpreter"] += weight * (1 - share)
                weight *= share
            self._seconds[request, stack, state] += weight


def _is_prompt() -> bool:
    return abs(sys.getswitchinterval() - _PROMPT) < 2e-6


def _pack(seen: dict[tuple[int, Stack, State], float], writer: Writer) -> Message:
    """Frames and stacks are numbered. The server's own frames are left out."""
    frames: dict[Frame, int] = {}
    stacks: dict[Stack, int] = {}
    numbered: list[list[int]] = []
    with_source: set[Frame] = set()
    of_the_app: set[int] = set()
    samples = []
    for (request, stack, state), seconds in seen.items():
        if stack not in stacks:
            stacks[stack] = len(numbered)
            kept = app_frames([Frame(*place) for place in stack])
            numbered.append([frames.setdefault(frame, len(frames)) for frame in kept])
            with_source.update(kept[-1:])
            if any("/gevent/" not in frame.file for frame in kept):
                of_the_app.add(stacks[stack])
        if state in ("lock", "sleep", "suspended") and _awaits_a_connection(stack):
            state = "database"
        # gevent's hub is a part of the server.
        if request or stacks[stack] in of_the_app:
            samples.append((request, stacks[stack], state, seconds))

    def describe(frame: Frame) -> tuple[str, int, str, bool, str]:
        is_wanted = frame in with_source or frame.is_own()
        file, function = printable(frame.file, _MAX_NAME), printable(frame.function)
        source = writer.source(frame) if is_wanted else ""
        return file, frame.line or 0, function, frame.is_own(), source

    return {"frames": [*map(describe, frames)], "stacks": numbered, "samples": samples}


def _awaits_a_connection(stack: Stack) -> bool:
    return any(file.startswith(_DATABASES) for file, _, _ in stack[-4:])
