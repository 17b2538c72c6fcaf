"""What the gates need to know of a library's pool."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any

from forebay._databases.gate import Place
from forebay._databases.home import Home
from forebay._databases.state import Holder, current_holder, process

if TYPE_CHECKING:
    from forebay._databases.claim import Claim

# Room for our own frames, a subclass's, and those of a tracer or two.
_MOST_FRAMES = 16
# These connect under a lock that other threads need to give a connection back.
_LOCKING = {
    *("psycopg2.pool", "dbutils.pooled_db", "peewee", "playhouse.pool"),
    *("psycopg_pool.null_pool", "psycopg_pool.null_pool_async"),
}

# The classes of pools that call a driver themselves, by their module, with what stands for each.
CALLERS: dict[str, tuple[type, Callable[[Any], Pool]]] = {}


class Pool(ABC):
    def __init__(self, loop: Any) -> None:
        self.loop = loop
        # Its connect calls that have not returned.
        self.claims: set[Claim] = set()
        self.borrowers: dict[object, Holder | None] = {}
        self._openers: set[object] = set()
        self._home = Home(loop)

    @property
    def is_opening(self) -> bool:
        """The app is waiting for it to reach its least size."""
        return bool(self._openers)

    @abstractmethod
    def is_closed(self) -> bool: ...

    def is_refilling(self) -> bool:
        """Whether the caller is the pool itself, in the background."""
        return False

    def is_short(self) -> bool:
        """Whether somebody is waiting for it to have a connection."""
        return False

    def shed(self) -> None:
        """Close idle connections."""
        raise NotImplementedError

    async def shed_async(self) -> None:
        """The same, for a pool that has a loop."""
        raise NotImplementedError

    def shed_soon(self) -> None:
        self._home.start(self.shed, self.shed_async)

    def waiting_holders(self) -> list[Holder]:
        return [holder for holder in self.borrowers.copy().values() if holder]

    @contextmanager
    def opening(self) -> Iterator[None]:
        self._openers.add(key := object())
        try:
            yield
        finally:
            self._openers.discard(key)

    @contextmanager
    def borrowing(self) -> Iterator[object]:
        self.borrowers[key := object()] = current_holder()
        try:
            yield key
        finally:
            del self.borrowers[key]

    def lend(self, place: Place | None) -> None:
        if place:
            place.pool, place.is_lent = self, True
            place.take_from_holder()
            place.give_to(current_holder())

    def take_back(self, place: Place | None) -> None:
        if place:
            place.is_lent = False
            place.take_from_holder()


def watched(pool: object, make: Callable[[Any], Pool]) -> Any:
    known = process.pools.get(id(pool)) or process.pools.setdefault(id(pool), make(pool))
    # A pool that is gone may have had the same `id`.
    if known.is_closed():
        known = process.pools[id(pool)] = make(pool)
    return known


def calling_pool() -> Pool | None:
    """No pool tells its driver who is calling, and it may have been given any connect function."""
    for module, frame in _callers():
        if module in CALLERS:
            kind, make = CALLERS[module]
            if isinstance(pool := frame.f_locals.get("self"), kind):
                found: Pool = watched(pool, make)
                return found
    return None


def is_called_under_a_lock() -> bool:
    return any(module in _LOCKING for module, _ in _callers())


def _callers() -> Iterator[tuple[str, FrameType]]:
    frame: FrameType | None = sys._getframe(2)
    for _ in range(_MOST_FRAMES):
        if frame is None:
            return
        yield frame.f_globals.get("__name__", ""), frame
        frame = frame.f_back
