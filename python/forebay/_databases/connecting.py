"""Runs a claim to its end: on a thread, in a greenlet, or in a task."""

import _thread
import math
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from forebay import _native
from forebay._databases import django, keeper
from forebay._databases.claim import Claim, Driver
from forebay._databases.gate import Address, Gate
from forebay._databases.pool import calling_pool, is_called_under_a_lock
from forebay._databases.probe import Probe
from forebay._databases.state import process

_T = TypeVar("_T")


def connect(
    driver: Driver,
    address: Address | None,
    timeout: object,
    attempt: Callable[[], _T],
    may_wait: bool = True,
    another: Callable[[], _T] | None = None,
) -> _T:
    """`another` opens a new connection for a probe, if calling `attempt` again would not."""
    if not (claim := _claim(driver, address, timeout)):
        return attempt()
    may_wait = may_wait and running_loop() is None and not is_called_under_a_lock()
    # Looked up now: gevent's lock lets other greenlets run.
    bell = _thread.allocate_lock()

    def ring() -> None:
        if bell.locked():
            with suppress(RuntimeError):
                bell.release()

    claim.wake = ring
    try:
        while True:
            if not may_wait:
                claim.take_at_once()
            while may_wait and (pause := claim.poll()) is not None:
                bell.acquire(timeout=pause)
            try:
                connection = attempt()
            except Exception as error:
                if not claim.handle_error(error) or not may_wait:
                    raise
            else:
                claim.handle_connection(connection)
                if may_wait:
                    claim.gate.probe = Probe(claim.gate, driver, another or attempt, None)
                return connection
    finally:
        claim.end()


async def connect_async(
    driver: Driver, address: Address | None, timeout: object, attempt: Callable[[], Awaitable[_T]]
) -> _T:
    loop = running_loop()
    if loop is None or not (claim := _claim(driver, address, timeout)):
        return await attempt()
    may_wait = not is_called_under_a_lock()
    bell = sys.modules["asyncio"].Event()

    def ring() -> None:
        # The loop may have closed.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(bell.set)

    claim.wake = ring
    try:
        while True:
            if not may_wait:
                claim.take_at_once()
            while may_wait and (pause := claim.poll()) is not None:
                timer = loop.call_later(pause, bell.set)
                try:
                    await bell.wait()
                finally:
                    timer.cancel()
                bell.clear()
            try:
                connection = await attempt()
            except Exception as error:
                if not claim.handle_error(error) or not may_wait:
                    raise
            else:
                claim.handle_connection(connection)
                if may_wait:
                    claim.gate.probe = Probe(claim.gate, driver, attempt, loop)
                return connection
    finally:
        claim.end()


def running_loop() -> Any:
    with suppress(KeyError, AttributeError, RuntimeError):
        return sys.modules["asyncio"].get_running_loop()
    return None


def _claim(driver: Driver, address: Address | None, timeout: object) -> Claim | None:
    gate = address and (process.gates.get(address.name) or _open_gate(address))
    return Claim(gate, driver, calling_pool(), _seconds(timeout)) if gate else None


def _seconds(timeout: Any) -> float:
    """The app's own connect timeout. Zero means none, and the driver will report a bad one."""
    with suppress(TypeError, ValueError):
        if (seconds := float(timeout)) > 0:
            return seconds
    return math.inf


def _open_gate(address: Address) -> Gate | None:
    if not (counts := _native.count_database(address.name)):
        _warn_of_overflow()
        return None
    gate = process.gates.setdefault(address.name, Gate(address, counts))
    django.watch_requests()
    if process.is_serving:
        keeper.start()
    return gate


@cache
def _warn_of_overflow() -> None:
    process.log(
        "warning",
        "the app connects to too many databases, or from too many processes; "
        "the rest are not counted, and their refusals reach the app",
    )
