"""The requests of a worker of gevent's greenlets."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress
from operator import not_
from typing import Any

from greenlet import greenlet

from forebay._native import peek, places_of
from forebay._profile.held_loop import HeldLoop
from forebay._profile.moment import Moment, Sighting, Stack, some_of
from forebay._profile.sampler import Subjects
from forebay._stacks.frames import frame_of

_MOST_WAITING = 16


class GreenletSubjects(Subjects):
    def __init__(self, find_greenlets: Callable[[], dict[int, greenlet]], hub: Any) -> None:
        self._find_greenlets = find_greenlets
        self._held = HeldLoop(hub.loop.run_callback_threadsafe)

    def end(self) -> None:
        self._held.reset()

    def glimpse(self) -> tuple[dict[int, greenlet], list[int]]:
        """And those that are running, which have no frame of their own. It is one at most."""
        runners = self._find_greenlets()
        frames = peek([(runner, "gr_frame") for runner in runners.values()])
        return runners, list(compress(runners, map(not_, frames)))

    def look(
        self, moment: Moment, glimpse: tuple[dict[int, greenlet], list[int]], chance: float
    ) -> Iterable[Sighting]:
        runners, running = glimpse
        yield from (moment.on_the_loop(request) for request in running if request)
        waiting = [it for it in runners.items() if it[0] and it[0] not in running]
        chosen, weight = some_of(waiting, _MOST_WAITING, chance)
        stacks = [(request, runner, _stack_of(runner)) for request, runner in chosen]
        yield from self._held.begin_moment()
        for request, runner, stack in (it for it in stacks if it[2]):
            sighting = Sighting(request, stack, "suspended", moment.seconds * weight)
            yield from self._held.judge(sighting, partial(_has_moved, runner, stack))


def _stack_of(runner: greenlet) -> Stack:
    return places_of(frame_of(runner, "gr_frame"))


def _has_moved(runner: greenlet, stack: Stack) -> bool:
    return _stack_of(runner) != stack
