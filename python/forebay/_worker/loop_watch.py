"""Logs a call that holds the event loop, while it does."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from forebay._gil import gil
from forebay._profile.moment import MAIN_THREAD, IdleMeter, native_ids, read_states
from forebay._profile.states import WAITS, State
from forebay._stacks.frames import IMPORTLIB, Frame, app_frames, stack_of, thread_chain
from forebay._stacks.jobs import Jobs
from forebay._stacks.task_tree import TaskWalker
from forebay._stacks.text import Writer, is_own
from forebay._unpatched import Latch, allocate_lock, sleep, start_quiet_thread
from forebay._worker.control import Control

_PERIOD = 0.04
# After so many, it sleeps if there is no request, until the next comes.
_LOOKS_AWAKE = 25
# A busy machine can hold up any task for a while, so computing takes more looks than waiting.
_LOOKS_AT_COMPUTING = 6
_REPEAT_AFTER = 300.0
_MOST_REMEMBERED = 1000
_MOST_SEARCHED = 500
_BY_WAITING = "by waiting without `await`"

Task = asyncio.Task[None]


class LoopWatch:
    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        find_tasks: Callable[[], dict[int, Task | None]],
        has_requests: Callable[[], bool],
        control: Control,
    ) -> None:
        self.is_dozing = False
        self._loop = loop
        self._find_tasks = find_tasks
        self._has_requests = has_requests
        self._control = control
        self._alarm = allocate_lock()
        self._alarm.acquire()
        self._logged_at: dict[Frame, float] = {}
        start_quiet_thread(self._run)

    def wake(self) -> None:
        self.is_dozing = False
        with suppress(RuntimeError):
            self._alarm.release()

    def _run(self) -> None:
        while not self._loop.is_closed():
            # What it looks at may change under it.
            with suppress(Exception):
                self._watch_awhile()
            self.is_dozing = True
            if self._has_requests():
                self.is_dozing = False
            else:
                self._alarm.acquire()

    def _watch_awhile(self) -> None:
        before = None
        for _ in range(_LOOKS_AWAKE):
            task = self._look()
            if task is not None and task is before:
                self._examine(task)
            before = task

    def _look(self) -> Task | None:
        """Wait a period, and return the task that is running."""
        if not gil.is_off:
            sleep(_PERIOD)
            return asyncio.current_task(self._loop)
        # Asking for it now stops every thread, and they all wait for any that is in a long C call.
        turned = Latch()
        self._loop.call_soon_threadsafe(turned.set)
        sleep(_PERIOD)
        if turned.wait(2 * _PERIOD) or "computing" in _states_of_other_threads():
            return None
        return asyncio.current_task(self._loop)

    def _examine(self, task: Task) -> None:
        """It was running at two looks in a row, but may have let the loop turn between them."""
        turned = Latch()
        self._loop.call_soon_threadsafe(turned.set)
        computing, pause, state = 0, _PERIOD / 2, None
        meter = IdleMeter()
        while computing < _LOOKS_AT_COMPUTING:
            if turned.wait(pause):
                return None
            state = read_states({MAIN_THREAD: os.getpid()})[MAIN_THREAD]
            frames = stack_of(thread_chain(MAIN_THREAD))
            if asyncio.current_task(self._loop) is not task:
                return None
            if state in WAITS:
                return self._report(task, frames, _BY_WAITING)
            computing, pause = computing + (state != "interpreter"), _PERIOD
        is_waiting = state is None and meter.is_idle()
        return self._report(task, frames, _BY_WAITING if is_waiting else "by computing")

    def _report(self, task: Task, frames: list[Frame], how: str) -> None:
        stack, now = app_frames(frames), monotonic()
        # An import happens once.
        if not stack or any(frame.file.startswith(IMPORTLIB) for frame in frames):
            return
        line = next(filter(is_own, reversed(stack)), stack[-1])
        if line in self._logged_at and now < self._logged_at[line] + _REPEAT_AFTER:
            return
        if len(self._logged_at) == _MOST_REMEMBERED:
            self._logged_at.clear()
        self._logged_at[line] = now
        where = Writer().stack(list(dict.fromkeys([line, stack[-1]])))
        text = (
            f"blocks the event loop of worker {os.getpid()} {how}, so its other requests wait; "
            f"await it, or run it in a thread:\n{where}"
        )
        self._control.tell("blocking", request=self._request_of(task), text=text)

    def _request_of(self, task: Task) -> int | None:
        tasks, jobs = self._find_tasks(), Jobs()
        likeliest = sorted(tasks, key=lambda request: (tasks[request] is not task, -request))
        for request in likeliest[:_MOST_SEARCHED]:
            root = tasks[request]
            if root is task or (root and TaskWalker(MAIN_THREAD, jobs).follow(root).is_running):
                return request
        return None


def _states_of_other_threads() -> list[State | None]:
    return [state for thread, state in read_states(native_ids()).items() if thread != MAIN_THREAD]
