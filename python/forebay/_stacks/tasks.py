"""The stacks of requests on an event loop, seen from another thread."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from forebay._stacks.frames import Frame, thread_frames
from forebay._stacks.jobs import Jobs
from forebay._stacks.task_tree import TaskStack, TaskWalker
from forebay._stacks.text import STACK_SIZE, Writer
from forebay._unpatched import Latch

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
            blocker = thread_frames(loop_thread)
    writer, jobs = Writer(), Jobs()
    for key in stacks:
        stack = TaskStack()
        with suppress(Exception):
            if (task := tasks[key]) is not None:
                stack = TaskWalker(loop_thread, jobs).follow(task)
        with suppress(Exception):
            stacks[key] = _describe(stack, blocker, writer)
    return stacks


def threads_working_for(loop_thread: int, tasks: "Iterable[asyncio.Task[Any]]") -> set[int]:
    """The threads of pools that are running something for these tasks, or for their children."""
    jobs, threads = Jobs(), set()
    for task in tasks:
        walker = TaskWalker(loop_thread, jobs)
        with suppress(Exception):
            walker.follow(task)
        threads |= walker.threads
    return threads


def _answers(loop: asyncio.AbstractEventLoop) -> bool:
    answered = Latch()
    loop.call_soon_threadsafe(answered.set)
    return answered.wait(_PING_PATIENCE)


def _describe(stack: TaskStack, blocker: list[Frame], writer: Writer) -> str:
    if not blocker:
        return writer.stack(stack.entries)
    if stack.is_running:
        return f"This request blocks the event loop:\n{writer.stack(stack.entries)}"
    own = writer.stack(stack.entries, STACK_SIZE // 2)
    where = writer.stack(blocker, STACK_SIZE - len(own.encode()))
    return f"{own}\nThe event loop is blocked at:\n{where}".lstrip("\n")
