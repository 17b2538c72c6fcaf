"""What the rest of the worker shares with this package. It imports nothing costly."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

from forebay._unpatched import get_ident

if TYPE_CHECKING:
    from forebay._databases.gate import Gate, Place
    from forebay._databases.pool import Pool
    from forebay._native import WsgiLink

# As they do with free threads.
_THREADS_INHERIT = getattr(sys.flags, "thread_inherit_context", False)
_MAIN_THREAD = get_ident()


class Process:
    def __init__(self) -> None:
        # `--max-db-connections N`, which holds even before the front has set a share.
        self.most: int | None = None
        self.patience = 0.0
        self.log: Callable[[str, str], object] = lambda *_: None
        self.has_driver = False
        self.is_serving = False
        self.gates: dict[str, Gate] = {}
        # By the `id` of the library's own pool.
        self.pools: dict[int, Pool] = {}


class Holder:
    """What a connection is for: one ASGI request, or the requests of one thread or greenlet."""

    __slots__ = ("_link", "databases", "is_over", "places", "thread")

    def __init__(self, link: WsgiLink | None = None) -> None:
        self._link = link
        self.thread = get_ident() if link and _THREADS_INHERIT else None
        # A mask of those that it has asked for a connection.
        self.databases = 0
        self.is_over = False
        self.places: set[Place] = set()

    @property
    def request(self) -> int:
        return link.request if (link := self._link) else 0

    def ask(self, gate: Gate) -> None:
        """The front is to hear that this request needs a connection there."""
        self.databases |= gate.mask
        if link := self._link:
            link.note_database_use(gate.mask)

    def recount(self) -> None:
        """Uncount its connections that have closed unseen."""
        for place in self.places.copy():
            place.release_if_closed()

    def end(self) -> None:
        # A link closes when its last reference goes.
        self._link, self.is_over = None, True


process = Process()
# A context follows a request into the threads and tasks that work for it.
HOLDER: ContextVar[Holder | None] = ContextVar("forebay_holder", default=None)


def current_holder() -> Holder | None:
    holder = HOLDER.get()
    if holder is None or holder.is_over:
        return None
    # A pool's thread keeps the context of the link that started it, whoever its later jobs are for.
    return holder if holder.thread in (None, get_ident()) or get_ident() == _MAIN_THREAD else None
