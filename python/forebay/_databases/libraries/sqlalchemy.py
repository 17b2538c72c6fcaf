"""SQLAlchemy's `QueuePool`, whose borrowers connect for themselves."""

import weakref
from functools import wraps
from importlib import import_module
from typing import Any

from forebay._databases.connecting import running_loop
from forebay._databases.gate import Place, place_of
from forebay._databases.pool import Pool, watched


class _Pool(Pool):
    def __init__(self, pool: Any, engine: Any) -> None:
        super().__init__(running_loop() if engine.dialect.is_async else None)
        self._pool: weakref.ref[Any] = weakref.ref(pool)
        # One that only adds options to another shares its pool, and may not last.
        self._engine: weakref.ref[Any] = weakref.ref(getattr(engine, "_proxied", engine))

    def is_closed(self) -> bool:
        return self._pool() is None

    def is_replaced(self) -> bool:
        return (engine := self._engine()) is not None and engine.pool is not self._pool()

    def shed(self) -> None:
        """This is the one public way that is safe beside other threads. Lent ones are left open."""
        if engine := self._engine_with_idle():
            engine.dispose()
        elif self.is_replaced() and (pool := self._pool()):
            pool.dispose()

    async def shed_async(self) -> None:
        await import_module("sqlalchemy.util").greenlet_spawn(self.shed)

    def _engine_with_idle(self) -> Any:
        pool = self._pool()
        return pool and pool.checkedin() and not self.is_replaced() and self._engine()


def wrap(sqlalchemy: Any) -> None:
    engine_class, queue_pool = sqlalchemy.Engine, sqlalchemy.QueuePool
    original = engine_class.raw_connection

    @wraps(original)
    def raw_connection(self: Any) -> Any:
        library_pool = self.pool
        connection = original(self)
        place = isinstance(library_pool, queue_pool) and place_of(connection.driver_connection)
        # SQLAlchemy may itself have borrowed it, from a driver's pool.
        if place and isinstance(place.pool, _Pool | None):
            watched(library_pool, lambda it: _Pool(it, self)).lend(place)
        return connection

    sqlalchemy.event.listen(queue_pool, "checkin", _handle_return)
    sqlalchemy.event.listen(queue_pool, "detach", _handle_detach)
    engine_class.raw_connection = raw_connection


def _handle_return(connection: Any, entry: Any) -> None:
    if (place := _place(connection)) and isinstance(pool := place.pool, _Pool):
        pool.take_back(place)
        # One who waits for a place has passed the pool already, and would not get this connection.
        if pool.is_replaced() or place.gate.is_wanted():
            entry.close()
            place.release_if_closed()


def _handle_detach(connection: Any, _: object) -> None:
    if place := _place(connection):
        place.pool = None


def _place(connection: Any) -> Place | None:
    """The connection of an async driver is inside an adapter."""
    return place_of(getattr(connection, "driver_connection", connection))
