"""Measures the CPU time of one coroutine among the many on a loop."""

import types
from collections.abc import Awaitable, Callable, Generator
from time import perf_counter_ns, thread_time_ns
from typing import Any


@types.coroutine
def time_steps(
    awaitable: Awaitable[object], add_step: Callable[[int, int], None]
) -> Generator[Any, Any, None]:
    """Await it, reporting the nanoseconds of CPU and in all of each step between suspensions."""
    steps = awaitable if isinstance(awaitable, types.CoroutineType) else _await(awaitable)
    resume: Callable[[Any], Any] = steps.send
    value = None
    while True:
        cpu, wall = thread_time_ns(), perf_counter_ns()
        try:
            value = resume(value)
        except StopIteration:
            return
        finally:
            add_step(thread_time_ns() - cpu, perf_counter_ns() - wall)
        try:
            resume, value = steps.send, (yield value)
        except BaseException as error:
            resume, value = steps.throw, error


async def _await(awaitable: Awaitable[object]) -> None:
    await awaitable
