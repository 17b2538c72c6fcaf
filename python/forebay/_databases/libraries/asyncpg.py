"""asyncpg, and its pool."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from forebay._databases.claim import Driver
from forebay._databases.connecting import connect_async
from forebay._databases.gate import Address, Place
from forebay._databases.libraries.common import address, uncount_after
from forebay._databases.libraries.postgres import says_full
from forebay._databases.pool import CALLERS, Pool, watched
from forebay._databases.state import process

# Its key among the pool's borrowers. A task that the pool starts may inherit one that is over.
_BORROWER: ContextVar[object] = ContextVar("forebay_borrower", default=None)


class _Pool(Pool):
    def __init__(self, pool: Any) -> None:
        super().__init__(asyncio.get_running_loop())
        # It cannot be referred to weakly.
        self._pool = pool
        # By the server's process id, which is all that a lent proxy tells of its connection.
        self.lent: dict[int, Place] = {}

    def is_closed(self) -> bool:
        return bool(self._pool.is_closing() or self.loop.is_closed())

    def is_refilling(self) -> bool:
        return not self.is_opening and _BORROWER.get() not in self.borrowers

    def is_short(self) -> bool:
        """Other borrowers are connecting for themselves."""
        return len(self.borrowers) > sum(not claim.is_refill for claim in self.claims)

    def open_places(self) -> list[Place]:
        places = (it for gate in process.gates.copy().values() for it in gate.places.copy())
        return [
            it
            for it in places
            if it.pool is self and it.connection and not it.connection.is_closed()
        ]

    async def shed_async(self) -> None:
        idle = [it for it in self.open_places() if not it.is_lent]
        # Otherwise the pool's `init`, `setup` or `reset` may be using one of them.
        if self.is_opening or self.is_short() or len(idle) != self._pool.get_idle_size():
            return
        if idle and idle[0].gate.is_wanted():
            idle[0].connection.terminate()


def wrap(asyncpg: Any) -> None:
    original, error, full = asyncpg.connect, asyncpg.PostgresError, asyncpg.TooManyConnectionsError
    pool_class, acquiring = asyncpg.Pool, asyncpg.pool.PoolAcquireContext
    driver = Driver(
        lambda it: isinstance(it, full) or (isinstance(it, error) and says_full(it)),
        lambda connection: connection.is_closed(),
        full,
    )
    release = pool_class.release

    @wraps(original)
    async def wrapper(*arguments: Any, **keywords: Any) -> Any:
        target = _address(arguments[0] if arguments else keywords.get("dsn"), keywords)
        attempt = partial(original, *arguments, **keywords)
        return await connect_async(driver, target, keywords.get("timeout"), attempt)

    @wraps(release)
    async def take_back(self: Any, connection: Any, **keywords: Any) -> Any:
        pool, place = watched(self, _Pool), None
        # It may have been released already, or not be a connection at all.
        with suppress(Exception):
            place = pool.lent.pop(connection.get_server_pid())
            if place.gate.is_wanted():
                connection.terminate()
        try:
            return await release(self, connection, **keywords)
        finally:
            # The next borrower may have it by now.
            if place not in pool.lent.values():
                pool.take_back(place)

    _around_awaiting(acquiring, _borrow)
    _around_awaiting(pool_class, _open)
    pool_class.release = take_back
    asyncpg.connect = asyncpg.connection.connect = wrapper
    uncount_after(asyncpg.Connection, "close")
    uncount_after(asyncpg.Connection, "terminate")
    CALLERS["asyncpg.pool"] = (pool_class, _Pool)


def _around_awaiting(kind: Any, around: Callable[[Any, Callable[[], Any]], Awaitable[Any]]) -> None:
    """For a class that serves both `await` and `async with`."""
    enter, wait = kind.__aenter__, kind.__await__

    class Original:
        def __init__(self, subject: object) -> None:
            self._subject = subject

        def __await__(self) -> Any:
            return wait(self._subject)

    @wraps(enter)
    async def on_enter(self: object) -> Any:
        return await around(self, partial(enter, self))

    @wraps(wait)
    def on_await(self: object) -> Generator[Any, None, Any]:
        return around(self, partial(Original, self)).__await__()

    kind.__aenter__, kind.__await__ = on_enter, on_await


async def _open(library_pool: Any, original: Callable[[], Any]) -> Any:
    try:
        with watched(library_pool, _Pool).opening():
            return await original()
    except BaseException:
        process.pools.pop(id(library_pool), None)
        raise


async def _borrow(context: Any, original: Callable[[], Any]) -> Any:
    pool = watched(context.pool, _Pool)
    with pool.borrowing() as key:
        token = _BORROWER.set(key)
        try:
            proxy = await original()
        finally:
            _BORROWER.reset(token)
    # One that closed while it was out was never released.
    pool.lent = {pid: it for pid, it in pool.lent.items() if it in it.gate.places}
    pid = proxy.get_server_pid()
    for place in pool.open_places():
        if place.connection.get_server_pid() == pid:
            pool.lent[pid] = place
            pool.lend(place)
    return proxy


def _address(dsn: Any, keywords: dict[str, Any]) -> Address | None:
    try:
        url = urlsplit(dsn or "")
        query = dict(parse_qsl(url.query))
        host, _, port = unquote(url.netloc.rpartition("@")[2]).rpartition(":")
        if not host or port.endswith("]"):
            host, port = unquote(url.netloc.rpartition("@")[2]), ""
    except Exception:
        # The driver will say what is wrong with it.
        return None

    def given(name: str, in_url: str) -> Any:
        value = keywords.get(name) or in_url or query.get(name)
        value = value or os.environ.get(f"PG{name.upper()}")
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else value

    user = given("user", unquote(url.username or ""))
    database = given("database", unquote(url.path[1:]) or query.get("dbname", ""))
    return address(given("host", host.strip("[]")), given("port", port) or 5432, user, database)
