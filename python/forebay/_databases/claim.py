"""One call of a driver's connect, from its first wait for a place to its connection or error."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

from forebay._databases.gate import LONGEST_JAM, Gate, Place
from forebay._databases.pool import Pool
from forebay._databases.state import Holder, current_holder, process

# How often the head of a queue looks for a place that another process has freed.
_POLL = 0.002
# How often a spare connection looks whether it is needed, and an anonymous one for a stall.
_SPARE_POLL = 0.02
# A ticket is a rank, and then microseconds.
_RANK = 1 << 56
_FIRST = 8


class Driver(NamedTuple):
    is_refusal: Callable[[Exception], bool]
    is_closed: Callable[[Any], object]
    # Its error for a server that is full, with this message.
    make_error: Callable[[str], Exception]


class Claim:
    def __init__(self, gate: Gate, driver: Driver, pool: Pool | None, timeout: float) -> None:
        self.pool = pool
        self._patience = min(timeout, process.patience)
        # It is called when the claim may be at the head of the queue, and must not block.
        self.wake: Callable[[], None] = lambda: None
        # While it is in the queue.
        self.ticket: int | None = None
        self.since = time.monotonic()
        self.is_second = False
        # No request is known to wait for it, though one may: an executor's job has no context.
        self.is_anonymous = False
        # Start-up cannot go on with fewer, and the workers that it is to replace may have the rest.
        self.is_exempt = not process.is_serving
        # A pool connects in the background, and its borrowers have their own timeouts.
        self.is_refill = pool is not None and pool.is_refilling()
        self.gate, self._driver = gate, driver
        self._holder = None if self.is_refill or (pool and pool.is_opening) else current_holder()
        self._place: Place | None = None
        self._refusal: Exception | None = None
        self._jammed_since: float | None = None
        gate.note_wish(self._holder)
        if pool:
            pool.claims.add(self)

    @property
    def has_place(self) -> bool:
        return self._place is not None

    def holders(self) -> Collection[Holder]:
        """Those who are waiting for it."""
        if self.pool and self.is_refill:
            return self.pool.waiting_holders()
        return [self._holder] if self._holder else []

    def poll(self) -> float | None:
        """Return how long to wait before asking again, or None once it has a place."""
        if self.pool and self.pool.is_opening:
            self.is_exempt = True
        if self.pool and self.is_refill and not self.is_exempt:
            return self._poll_for(self.pool)
        if self._take_in_turn():
            return None
        left = self.since + self._patience - time.monotonic()
        if left <= 0 or self._is_deadlocked():
            raise self._refusal or self._error()
        if self.gate.is_head(self):
            return min(left, _POLL)
        return min(left, _SPARE_POLL) if self.is_anonymous else left

    def take_at_once(self) -> None:
        """For a caller that cannot wait. The share does not bind it."""
        self._place = self.gate.add(self.pool)

    def handle_connection(self, connection: object) -> None:
        # What an app's factory returns may allow no weak reference. It is then not counted.
        with suppress(TypeError):
            if place := self._place:
                place.fill(connection, self._driver.is_closed)
                place.give_to(self._holder)
                self._place = None
        self.gate.show_name()
        self.gate.handle_answer(is_refusal=False)
        self.gate.republish()

    def handle_error(self, error: Exception) -> bool:
        """Return whether to try again."""
        is_refusal = self._driver.is_refusal(error)
        if is_refusal:
            # The share is about to be set by the count.
            self.gate.sweep()
            self.gate.show_name()
        self.gate.handle_answer(is_refusal)
        self._refusal = error if is_refusal else None
        self._give_up_place()
        return is_refusal

    def end(self) -> None:
        self.gate.leave(self)
        self._give_up_place()
        # Its traceback would keep the caller's frames, and their connections, until a collection.
        self._refusal = None
        if self.pool:
            self.pool.claims.discard(self)

    def _poll_for(self, pool: Pool) -> float | None:
        """It never times out, since a pool would then pause for ever longer before its next try."""
        if pool.is_closed():
            raise self._refusal or self._error()
        if pool.is_short():
            return None if self._take_in_turn() else _POLL
        # Two idle pools must not take places from each other, nor press a server that is full.
        self.gate.leave(self)
        self.since, self.is_second, self.is_anonymous = time.monotonic(), False, False
        if not self._refusal and not self.gate.has_waiters():
            self._place = self.gate.take(self)
        return None if self._place else _SPARE_POLL

    def _take_in_turn(self) -> bool:
        if self.ticket is None or self.is_refill:
            holders = self.holders()
            # One that is anonymous is ranked as a second connection, which it may be.
            held = max(map(self.gate.held_by, holders), default=1)
            self.is_second, self.is_anonymous = bool(holders and held), not holders
            if self.ticket is None:
                if self.gate.may_skip_queue() and (place := self.gate.take(self)):
                    self._place = place
                    return True
                self.gate.sweep()
            rank = 0 if self.is_exempt else max(_FIRST - held, 1)
            if (ticket := rank * _RANK + int(self.since * 1e6)) != self.ticket:
                self.gate.join(self, ticket)
        if self.gate.is_head(self):
            self._place = self.gate.take(self)
        if self.is_anonymous and not self._place:
            self._place = self.gate.take_if_stalled(self)
        return self._place is not None

    def _is_deadlocked(self) -> bool:
        """When the server is full of requests that each wait for another, one has to fail."""
        if not (self._refusal and self.is_second and self.gate.is_jammed()):
            self._jammed_since = None
            return False
        self._jammed_since = self._jammed_since or time.monotonic()
        return time.monotonic() - self._jammed_since > LONGEST_JAM

    def _give_up_place(self) -> None:
        if place := self._place:
            self._place = None
            place.release()

    def _error(self) -> Exception:
        limit = "the connect timeout" if self._patience < process.patience else "--queue-timeout"
        return self._driver.make_error(
            f"too many connections: forebay found no place at {self.gate.address.name} "
            f"within {limit} ({self._patience:g}s)"
        )
