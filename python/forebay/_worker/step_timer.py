"""Measures the CPU time of one coroutine among the many on a loop."""

import types
from collections.abc import Awaitable, Callable, Generator
from time import thread_time_ns
from typing import Any


@types.coroutine
def time_steps(
    awaitable: Awaitable[object], add_nanoseconds: Callable[[int], None]
) -> Generator[Any, Any, None]:
    """Await it, reporting the time of each step between two suspensions."""
    steps = awaitable if isinstance(awaitable, types.CoroutineType) else _await(awaitable)
    resume: Callable[[Any], Any] = steps.send
    value = None
    while True:
        began = thread_time_ns()
        try:
            value = resume(value)
        except StopIteration:
            return
        finally:
            add_nanoseconds(thread_time_ns() - began)
        try:
            resume, value = steps.send, (yield value)
        except BaseException as error:
            resume, value = steps.throw, error


async def _await(awaitable: Awaitable[object]) -> None:
    await awaitable
