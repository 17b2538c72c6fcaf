"""Finds the tasks and pool jobs that a suspended task has handed its work to.

Only what the task waits for or is the parent of counts. Any other task that it can reach may be
another request's.
"""

import asyncio
import concurrent.futures
from collections.abc import Iterator, Sequence
from types import FunctionType, GeneratorType
from typing import Any

from forebay._introspect import field, find_loaded, is_a
from forebay._stacks.awaits import Step, held_by
from forebay._stacks.frames import STDLIB, frame_of


def _loaded(*names: str) -> list[type]:
    """Those of these classes whose modules have been imported."""
    return [found for found in map(find_loaded, names) if is_a(found, type)]


_ASYNCIO_TASKS = asyncio.tasks.__file__
# nest_asyncio and some debuggers use the classes that are written in Python.
_TASKS = (asyncio.Task, *_loaded("asyncio.tasks._PyTask"))
_FUTURES = (asyncio.Future, *_loaded("asyncio.futures._PyFuture"))
_GATHERING = _loaded("asyncio.tasks._GatheringFuture")
# The callbacks by which `wrap_future` and `shield` pass on a cancellation, and to which variable.
_FORWARDERS = {"_call_check_cancel": "source", "_outer_done_callback": "inner"}


def is_task(value: object) -> bool:
    return is_a(value, *_TASKS)


def is_future(value: object) -> bool:
    return is_a(value, *_FUTURES, concurrent.futures.Future)


def is_job(value: object) -> bool:
    return is_a(value, concurrent.futures.Future)


def is_pending(future: object) -> bool:
    return field(future, "_state") in ("PENDING", "RUNNING")


def handoffs(task: object, steps: Sequence[Step]) -> Iterator[object]:
    """Unfinished tasks, and futures that something off the loop may be working to settle."""
    seen = set()
    waited_for = [field(task, "_fut_waiter"), *_named_in_frames(task, steps)]
    for future in waited_for:
        if id(future) in seen or not is_future(future):
            continue
        seen.add(id(future))
        if not is_pending(future):
            continue
        if is_task(future) or is_job(future) or not (sources := _behind(future)):
            yield future
        else:
            waited_for.extend(sources)


def asgiref_thread(steps: Sequence[Step]) -> int | None:
    """The only thread of the pool to which the task has given a job through asgiref.

    Django cancels a view whose client has left, and its clean-up then waits behind that view.
    """
    pools = _loaded("concurrent.futures.thread.ThreadPoolExecutor")
    if steps and steps[-1].frame.file.endswith("/asgiref/sync.py"):
        for pool in (value for value in steps[-1].values if is_a(value, *pools)):
            if len(threads := _members(field(pool, "_threads"))) == 1:
                ident: int | None = field(threads[0], "_ident")
                return ident
    return None


def _behind(future: Any) -> list[object]:
    """What settles a future that `gather`, `shield` or `run_in_executor` has made."""
    if any(type(future) is cls for cls in _GATHERING):
        return _members(future._children)
    found = []
    for callback, _ in _members(field(future, "_callbacks")):
        if type(callback) is FunctionType and callback.__code__.co_filename.startswith(STDLIB):
            code = callback.__code__
            cells = dict(zip(code.co_freevars, callback.__closure__ or (), strict=True))
            if cell := cells.get(_FORWARDERS.get(code.co_name, "")):
                found.append(cell.cell_contents)
    return found


def _named_in_frames(task: object, steps: Sequence[Step]) -> Iterator[object]:
    groups = _loaded("asyncio.taskgroups.TaskGroup", "anyio._backends._asyncio.TaskGroup")
    iterators = _loaded("asyncio.tasks._AsCompletedIterator")
    for frame, values in steps:
        if frame.file == _ASYNCIO_TASKS and frame.function in ("_wait", "wait_for"):
            for value in values:
                yield from _members(value) or [value]
        elif frame.function == "__call__" and frame.file.endswith("/asgiref/sync.py"):
            # `sync_to_async` lists the tasks that its thread has started by `async_to_sync`.
            yield from (item for value in values if type(value) is list for item in value[:])
        for value in values:
            if is_a(value, *groups) and _parent_of(value) is task:
                yield from _members(field(value, "_tasks"))
            elif is_a(value, *iterators):
                yield from _members(field(value, "_todo"))
            elif type(value) is GeneratorType and value.gi_code.co_filename == _ASYNCIO_TASKS:
                # `as_completed`, before Python 3.13.
                for held in held_by(value, frame_of(value, "gi_frame")):
                    yield from _members(held)


def _parent_of(group: object) -> object:
    parent = field(group, "_parent_task")
    return field(field(group, "cancel_scope"), "_host_task") if parent is None else parent


def _members(value: Any) -> list[Any]:
    """A copy, as the loop may change the original."""
    return list(value) if type(value) is list or type(value) is set else []
