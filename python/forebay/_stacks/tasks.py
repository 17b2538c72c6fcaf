"""The stacks of requests on an event loop, seen from another thread."""

import asyncio
import sys
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from forebay._stacks.frames import Frame
from forebay._stacks.jobs import Jobs
from forebay._stacks.text import STACK_SIZE, Writer
from forebay._stacks.threads import frames_in_app
from forebay._stacks.trails import Tracker, Trail

# A loop that takes longer than this to run a callback is blocked.
_PING_PATIENCE = 0.2


def task_stacks(
    loop: asyncio.AbstractEventLoop,
    loop_thread: int,
    tasks: Mapping[int, "asyncio.Task[Any] | None"],
) -> dict[int, str]:
    """A text for every key, which is empty if nothing is known. None is an unknown task.

    If the loop is blocked, this takes a fifth of a second.
    """
    stacks = dict.fromkeys(tasks, "")
    blocker: list[Frame] = []
    with suppress(Exception):
        if tasks and not _answers(loop):
            # Empty if the loop is only waiting for the GIL or a core.
            blocker = frames_in_app(sys._current_frames().get(loop_thread))
    writer, jobs = Writer(), Jobs()
    for key in stacks:
        trail = Trail()
        with suppress(Exception):
            if (task := tasks[key]) is not None:
                trail = Tracker(loop_thread, jobs).follow(task)
        with suppress(Exception):
            stacks[key] = _describe(trail, blocker, writer)
    return stacks


def threads_working_for(loop_thread: int, tasks: "Iterable[asyncio.Task[Any]]") -> set[int]:
    """The threads of pools that are running something for these tasks, or for their children."""
    jobs, threads = Jobs(), set()
    for task in tasks:
        tracker = Tracker(loop_thread, jobs)
        with suppress(Exception):
            tracker.follow(task)
        threads |= tracker.threads
    return threads


def _answers(loop: asyncio.AbstractEventLoop) -> bool:
    answered = threading.Lock()
    answered.acquire()
    loop.call_soon_threadsafe(answered.release)
    return answered.acquire(timeout=_PING_PATIENCE)


def _describe(trail: Trail, blocker: list[Frame], writer: Writer) -> str:
    if not blocker:
        return writer.stack(trail.entries)
    if trail.is_running:
        return f"This request blocks the event loop:\n{writer.stack(trail.entries)}"
    own = writer.stack(trail.entries, STACK_SIZE // 2)
    where = writer.stack(blocker, STACK_SIZE - len(own.encode()))
    return f"{own}\nThe event loop is blocked at:\n{where}".lstrip("\n")
