"""Measures the CPU time of one request among the many on a loop."""

from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextvars import ContextVar
from functools import partial
from time import perf_counter_ns, thread_time_ns
from types import CoroutineType
from typing import Any

_FADING = 15 / 16
_NOTABLE_CHANGE = 0.2
# What a request costs the loop outside its own steps, roughly.
_UNTIMED = 50_000


class CpuAccount:
    """In nanoseconds. Work that outlives the request finds it closed, and is not timed."""

    __slots__ = ("blocked", "in_threads", "is_in_step", "is_open", "on_loop")

    def __init__(self) -> None:
        self.on_loop = self.in_threads = 0
        # How long its steps held the loop without computing.
        self.blocked = 0
        self.is_open = True
        self.is_in_step = False

    def run(self, app: Callable[..., Awaitable[object]], *arguments: object) -> Awaitable[object]:
        """Call it in the request's task, from which its children inherit the account."""
        current_account.set(self)
        call = app(*arguments)
        return TimedCoroutine(call if isinstance(call, CoroutineType) else _await(call), self)

    def close(self) -> tuple[int, int]:
        """Return the CPU time and the blocked time."""
        self.is_open = False
        return self.on_loop + self.in_threads, self.blocked


class LoopShare:
    """The loop's share of what requests have computed lately. With no GIL, the rest is parallel."""

    def __init__(self, tell: Callable[[float], None]) -> None:
        self._tell = tell
        self._on_loop = self._total = 0.0
        self._told = 1.0

    def add(self, account: CpuAccount) -> None:
        self._on_loop = self._on_loop * _FADING + account.on_loop + account.blocked + _UNTIMED
        total = account.on_loop + account.blocked + account.in_threads + _UNTIMED
        self._total = self._total * _FADING + total
        share = self._on_loop / self._total
        if abs(share - self._told) > _NOTABLE_CHANGE * self._told:
            self._told = share
            self._tell(share)


current_account: ContextVar[CpuAccount | None] = ContextVar("forebay.cpu", default=None)


class TimedCoroutine(Coroutine[Any, Any, Any]):
    """Times each step between suspensions.

    A coroutine around the app's own would not pass on a cancellation that comes before the first
    step, and would stand in its place in a task's name and stack.
    """

    __slots__ = ("_account", "_coroutine")

    def __init__(self, coroutine: Coroutine[Any, Any, Any], account: CpuAccount) -> None:
        self._coroutine = coroutine
        self._account = account

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)

    def __await__(self) -> Generator[Any, Any, Any]:
        return self

    def __iter__(self) -> "TimedCoroutine":
        return self

    def __next__(self) -> Any:
        return self._step(self._coroutine.send, None)

    def send(self, value: Any) -> Any:
        return self._step(self._coroutine.send, value)

    def throw(self, *error: Any) -> Any:
        try:
            return self._step(self._coroutine.throw, *error)
        finally:
            # Its traceback holds this frame, and the cycle would keep the app's frames alive.
            del error

    def close(self) -> None:
        self._coroutine.close()

    def _step(self, resume: Callable[..., Any], *arguments: Any) -> Any:
        account = self._account
        # An eager task takes its first step inside its parent's.
        is_timed = account.is_open and not account.is_in_step
        if is_timed:
            account.is_in_step = True
            cpu, wall = thread_time_ns(), perf_counter_ns()
        try:
            return resume(*arguments)
        finally:
            del arguments
            if is_timed:
                wall, cpu = perf_counter_ns() - wall, thread_time_ns() - cpu
                account.is_in_step = False
                account.on_loop += cpu
                account.blocked += max(0, wall - cpu)


class TimedJob(partial[Any]):
    """A function that is to run in a thread. As a `partial`, it shows others what it calls."""

    account: CpuAccount

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        before = thread_time_ns()
        try:
            return super().__call__(*arguments, **keywords)
        finally:
            used = thread_time_ns() - before
            self.account.in_threads += used

    def __reduce__(self) -> tuple[Any, ...]:
        """A pool of interpreters passes for one of threads, but pickles its jobs."""
        return partial(self.func, *self.args, **self.keywords).__reduce__()  # type: ignore[return-value]


async def _await(awaitable: Awaitable[object]) -> None:
    await awaitable
