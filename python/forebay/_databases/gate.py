"""This process's connections to one database, and its queue for more."""

from __future__ import annotations

import os
import random
import time
import weakref
from bisect import insort
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from forebay import _native
from forebay._databases.state import Holder, process
from forebay._unpatched import RLock

if TYPE_CHECKING:
    from forebay._databases.claim import Claim
    from forebay._databases.pool import Pool
    from forebay._databases.probe import Probe

# A refusal costs PostgreSQL a fork, so each process retries one at a time, and ever less often.
_FIRST_PAUSE = 0.01
_LONGEST_PAUSE = 0.2
# A place often comes free by itself within this time, which saves closing and opening a connection.
_GRACE = 0.02
# A request that opens more is filling a pool of its own, and no room is kept for that.
_MOST_PER_REQUEST = 4
# A wait that is longer than this is not expected to end by itself.
LONGEST_JAM = 1.0

# By the `id` of the connection.
_places: dict[int, Place] = {}


class Address(NamedTuple):
    """Each user and database is counted apart, since it may have a limit of its own."""

    name: str
    server: str


class Place:
    """One connection, from before it is opened."""

    def __init__(self, gate: Gate, pool: Pool | None) -> None:
        self.gate = gate
        self.pool = pool
        self.holder: Holder | None = None
        self.request = 0
        # Its pool has given it out.
        self.is_lent = False
        self._key = 0
        self._connection: weakref.ref[Any] | None = None

    @property
    def connection(self) -> Any:
        return self._connection and self._connection()

    @property
    def is_filled(self) -> bool:
        return self._connection is not None

    def fill(self, connection: object, is_closed: Callable[[Any], object]) -> None:
        if earlier := place_of(connection):
            earlier.release()
        self._is_closed, self._key = is_closed, id(connection)
        self._connection = weakref.ref(connection, lambda _: self.release())
        _places[self._key] = self

    def give_to(self, holder: Holder | None) -> None:
        self.gate.note_wish(holder)
        self.gate.used_at = time.monotonic()
        if holder:
            self.holder, self.request = holder, holder.request
            holder.places.add(self)

    def take_from_holder(self) -> None:
        if holder := self.holder:
            self.holder = None
            holder.places.discard(self)

    def is_stuck(self, waiting: set[Holder]) -> bool:
        """Whether it cannot be expected to come free until somebody else has had a place."""
        if self.holder and not self.holder.is_over:
            return self.holder in waiting
        return self.is_filled and self.pool is None

    def release_if_closed(self) -> None:
        # mysqlclient raises while another thread is using it, and a subclass may do anything.
        with suppress(Exception):
            if (connection := self.connection) is not None and self._is_closed(connection):
                self.release()

    def release(self) -> None:
        """The collector may call it, on any thread and at any point."""
        if _places.get(self._key) is self:
            _places.pop(self._key, None)
        self.take_from_holder()
        self.gate.remove(self)


def place_of(connection: object) -> Place | None:
    """A tracer, such as OpenTelemetry's, may have put it in a proxy."""
    return _places.get(id(connection)) or _places.get(id(getattr(connection, "__wrapped__", None)))


class Gate:
    """Only the head of the queue looks for a place. Tickets order the heads of all processes."""

    def __init__(self, address: Address, counts: _native.DatabaseCounts) -> None:
        self.address, self.mask = address, counts.mask
        self.places: set[Place] = set()
        self.counts = counts
        self.probe: Probe | None = None
        # When a request last had one of its connections.
        self.used_at = 0.0
        # Its idle connections may be what fills the server for another user or database.
        self.has_starved_neighbour = False
        self._is_named = False
        self._changes, self._changed_by = -1, 0.0
        self._pid = os.getpid()
        self._lock = RLock()
        self._queue: list[Claim] = []
        self._pause = self._retry_at = 0.0

    def join(self, claim: Claim, ticket: int) -> None:
        with self._lock:
            if claim.ticket is not None:
                self._queue.remove(claim)
            claim.ticket = ticket
            insort(self._queue, claim, key=attrgetter("ticket"))
            self._publish()

    def leave(self, claim: Claim) -> None:
        with self._lock:
            if claim.ticket is not None:
                self._queue.remove(claim)
                claim.ticket = None
                self._publish()

    def is_head(self, claim: Claim) -> bool:
        return self._queue[:1] == [claim]

    def may_skip_queue(self) -> bool:
        """A place in the queue makes every process close its idle connections."""
        totals = self.counts.totals()
        return not totals.waiting or not (totals.share or process.most or self._pause)

    def take(self, claim: Claim) -> Place | None:
        with self._lock:
            if time.monotonic() < self._retry_at:
                return None
            is_exempt = claim.is_exempt or (claim.is_second and self.is_jammed())
            if not is_exempt and not self._has_room(claim, 1):
                return None
            place = self.add(claim.pool)
            # Another process may have seen the same room.
            if not is_exempt and not self._has_room(claim, 0):
                self.remove(place)
                return None
            self._put_off_retries()
            self.leave(claim)
            return place

    def take_if_stalled(self, claim: Claim) -> Place | None:
        """Pass the share, for work that those who hold every place may be waiting for."""
        with self._lock:
            now, changes = time.monotonic(), self.counts.totals().changes
            if changes != self._changes:
                self._changes, self._changed_by = changes, now
            if now - max(self._changed_by, claim.since) < LONGEST_JAM or now < self._retry_at:
                return None
            self.counts.note_per_request(2)
            self.leave(claim)
            return self.add(claim.pool)

    def add(self, pool: Pool | None) -> Place:
        with self._lock:
            self.places.add(place := Place(self, pool))
            self._publish()
            return place

    def remove(self, place: Place) -> None:
        # A forked child still has its parent's connections, and perhaps a lock that is held.
        if self._pid == os.getpid():
            with self._lock:
                self.places.discard(place)
                self._publish()

    def handle_answer(self, is_refusal: bool) -> None:
        if is_refusal:
            self.counts.add_refusal()
            if not self._pause or time.monotonic() >= self._retry_at:
                self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        else:
            self._pause = 0.0
        self._put_off_retries()

    def show_name(self) -> None:
        """Only once a server has answered to it: a malformed URL puts a password into the name."""
        if not self._is_named:
            self._is_named = True
            self.counts.set_name(self.address.name)

    def held_by(self, holder: Holder) -> int:
        return len(holder.places & self.places)

    def note_wish(self, holder: Holder | None) -> None:
        """It wants one more. From then on, first connections leave room for that many."""
        if holder:
            holder.ask(self)
            holder.recount()
            places, request = holder.places & self.places, holder.request
            if held := sum(it.request == request for it in places):
                self.counts.note_per_request(min(held + 1, _MOST_PER_REQUEST))

    def sweep(self) -> None:
        for place in self.places.copy():
            place.release_if_closed()

    def republish(self) -> None:
        with self._lock:
            self._publish()

    def is_jammed(self) -> bool:
        """Whether no connection in any process can be expected to close."""
        totals = self.counts.totals()
        return 0 < totals.held <= totals.stuck

    def has_waiters(self) -> bool:
        return self.counts.totals().waiting > 0

    def is_starved(self) -> bool:
        """Whether this process has been refused for long."""
        return (
            self._pause > 0 and time.monotonic() - self.counts.totals().waiting_since > LONGEST_JAM
        )

    def is_wanted(self) -> bool:
        """Whether connections that are not in use should be closed."""
        if self.has_starved_neighbour:
            return True
        totals = self.counts.totals()
        if (share := totals.share or process.most) and totals.held > share:
            return True
        return totals.waiting > 0 and time.monotonic() - totals.waiting_since > _GRACE

    def _has_room(self, claim: Claim, more: int) -> bool:
        totals = self.counts.totals(claim.ticket)
        if not (share := totals.share or process.most):
            return True
        may_be_second = claim.is_second or claim.is_anonymous
        kept = 0 if may_be_second else min(totals.most_per_request, share) - 1
        return totals.held + more + totals.ahead + kept <= share

    def _put_off_retries(self) -> None:
        # At random, so that no replica always comes first. The app's own sequence is left as it is.
        jitter = random.SystemRandom().uniform(0.5, 1) if self._pause else 0
        self._retry_at = time.monotonic() + self._pause * jitter

    def _publish(self) -> None:
        places, queue = self.places.copy(), self._queue.copy()
        waiting = {holder for claim in queue if claim.is_second for holder in claim.holders()}
        ticket = queue[0].ticket if queue else None
        self.counts.publish(
            held=len(places),
            waiting=len(queue),
            opening=sum(not it.is_filled for it in places),
            stuck=sum(it.is_stuck(waiting) for it in places),
            pooled=sum(it.pool is not None for it in places),
            first=None if ticket is None else (ticket, min(queue[0].since, queue[-1].since)),
        )
        if queue:
            queue[0].wake()


def _forget_the_parents() -> None:
    """Its connections stay in its own count."""
    process.gates, process.pools, process.is_serving = {}, {}, False
    _places.clear()


os.register_at_fork(after_in_child=_forget_the_parents)
