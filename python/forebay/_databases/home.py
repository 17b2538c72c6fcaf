"""Lets the keeper have work done where a connection may be used: its loop, its hub, or a thread."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from forebay._unpatched import has_green_threads, start_new_thread


class Home:
    """The caller's. It does one piece of work at a time, and drops any that comes meanwhile."""

    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self._hub = sys.modules["gevent"].get_hub() if has_green_threads() else None
        self._is_busy = False
        # The loop keeps only a weak reference.
        self._task: object = None

    def start(self, work: Callable[[], None], on_a_loop: Callable[[], Awaitable[None]]) -> None:
        if self._is_busy:
            return
        self._is_busy = True
        try:
            if self._loop:
                self._loop.call_soon_threadsafe(self._create_task, on_a_loop)
            elif self._hub:
                self._hub.loop.run_callback_threadsafe(sys.modules["gevent"].spawn, self._run, work)
            else:
                start_new_thread(self._run, (work,))
        except RuntimeError:
            # The loop has closed, or the system allows no more threads.
            self._is_busy = False

    def _create_task(self, work: Callable[[], Awaitable[None]]) -> None:
        self._task = self._loop.create_task(self._run_async(work))

    def _run(self, work: Callable[[], None]) -> None:
        try:
            # The app's listeners run in here, and may raise anything.
            with suppress(Exception):
                work()
        finally:
            self._is_busy = False

    async def _run_async(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            with suppress(Exception):
                await work()
        finally:
            self._is_busy = False
