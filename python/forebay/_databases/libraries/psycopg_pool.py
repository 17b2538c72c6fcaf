"""psycopg's pools, which Django uses. All but the null pools connect in the background."""

import logging
import sys
import weakref
from functools import wraps
from typing import Any

from forebay._databases.connecting import running_loop
from forebay._databases.gate import place_of
from forebay._databases.pool import CALLERS, Pool, watched

# With none at all, the pool does not even look.
_A_MOMENT = 0.001

_closed_here: "weakref.WeakSet[Any]" = weakref.WeakSet()


class _Pool(Pool):
    def __init__(self, pool: Any) -> None:
        super().__init__(running_loop() if hasattr(pool, "__aenter__") else None)
        self._pool: weakref.ref[Any] = weakref.ref(pool)
        library = sys.modules["psycopg_pool"]
        null_pools = (library.NullConnectionPool, library.AsyncNullConnectionPool)
        self._keeps_spares = not isinstance(pool, null_pools)

    def is_closed(self) -> bool:
        return bool(getattr(self._pool(), "closed", True))

    def is_refilling(self) -> bool:
        return self._keeps_spares

    def is_short(self) -> bool:
        return bool(self.borrowers) and self._count("requests_waiting") > 0

    def shed(self) -> None:
        if self._has_idle() and (pool := self._pool()):
            pool.putconn(pool.getconn(_A_MOMENT))

    async def shed_async(self) -> None:
        if self._has_idle() and (pool := self._pool()):
            await pool.putconn(await pool.getconn(_A_MOMENT))

    def before_return(self, connection: Any) -> None:
        """The pool replaces one that comes back closed."""
        if not (place := place_of(connection)) or place.pool is not self or not place.is_lent:
            return
        self.take_back(place)
        # `reset` runs on the pool's workers, which may all be waiting for this very place.
        is_blocked = self.claims and getattr(self._pool(), "_reset", True)
        if place.gate.is_wanted() or (
            is_blocked and not any(it.has_place for it in self.claims.copy())
        ):
            _closed_here.add(connection)
            # `close` may be set to return it to the pool.
            connection.pgconn.finish()
            place.release()

    def _has_idle(self) -> bool:
        return not self.is_opening and self._count("pool_available") > 0

    def _count(self, statistic: str) -> int:
        return pool.get_stats().get(statistic, 0) if (pool := self._pool()) else 0


def wrap(library: Any) -> None:
    plain, asynchronous = library.ConnectionPool, library.AsyncConnectionPool
    wrappers = [(plain, _wrappers(plain)), (asynchronous, _async_wrappers(asynchronous))]
    for kind, methods in wrappers:
        for method in methods:
            setattr(kind, method.__name__, method)
        CALLERS[kind.__module__] = (kind, _Pool)
    logging.getLogger("psycopg.pool").addFilter(_is_news)


def _wrappers(kind: Any) -> list[Any]:
    get, put, wait = kind.getconn, kind.putconn, kind.wait

    @wraps(get)
    def getconn(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with (pool := watched(self, _Pool)).borrowing():
            connection = get(self, *arguments, **keywords)
        pool.lend(place_of(connection))
        return connection

    @wraps(put)
    def putconn(self: Any, conn: Any) -> Any:
        watched(self, _Pool).before_return(conn)
        return put(self, conn)

    @wraps(wait)
    def wait_until_full(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with watched(self, _Pool).opening():
            return wait(self, *arguments, **keywords)

    return [getconn, putconn, wait_until_full]


def _async_wrappers(kind: Any) -> list[Any]:
    get, put, wait = kind.getconn, kind.putconn, kind.wait

    @wraps(get)
    async def getconn(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with (pool := watched(self, _Pool)).borrowing():
            connection = await get(self, *arguments, **keywords)
        pool.lend(place_of(connection))
        return connection

    @wraps(put)
    async def putconn(self: Any, conn: Any) -> Any:
        watched(self, _Pool).before_return(conn)
        return await put(self, conn)

    @wraps(wait)
    async def wait_until_full(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with watched(self, _Pool).opening():
            return await wait(self, *arguments, **keywords)

    return [getconn, putconn, wait_until_full]


def _is_news(record: logging.LogRecord) -> bool:
    """The pool warns of each connection that comes back closed."""
    about = record.args if isinstance(record.args, tuple) else ()
    return record.levelno != logging.WARNING or not any(it in _closed_here for it in about)
