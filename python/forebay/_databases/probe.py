"""Finds out that a server is full, for an instance that keeps its connections.

Such an instance never connects, so it is never refused, and would starve a replica that came later.
So now and then it opens one more connection as the app last did, and closes it at once.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from forebay._databases.claim import Driver
from forebay._databases.gate import Gate
from forebay._databases.home import Home
from forebay._databases.state import process

# The pause grows with the time since the app last connected, as the server has had room since.
_SHORTEST_PAUSE = 1.0
_LONGEST_PAUSE = 8.0
# A database that sleeps when it is not used must not be kept awake.
_WHILE_USED_WITHIN = 30.0


class Probe:
    def __init__(self, gate: Gate, driver: Driver, attempt: Callable[[], Any], loop: Any) -> None:
        """`attempt` has just succeeded. With a loop, it and `close` are coroutine functions."""
        self._gate, self._driver, self._attempt = gate, driver, attempt
        self._home = Home(loop)
        self._connected_at = gate.used_at = time.monotonic()
        # Also after another error: a password that has expired must not be tried again.
        self._is_off = process.most is not None
        gate.counts.set_next_probe(self._connected_at + _SHORTEST_PAUSE)

    def run_if_due(self) -> None:
        now, totals = time.monotonic(), self._gate.counts.totals()
        is_used = now - self._gate.used_at < _WHILE_USED_WITHIN
        if self._is_off or not is_used or totals.held < 2 or now < totals.next_probe:
            return
        pause = min(max(now - self._connected_at, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        # Another process may have seen the same.
        if self._gate.counts.set_next_probe(now + pause) <= now:
            self._home.start(self._run, self._run_async)

    def _run(self) -> None:
        try:
            connection = self._attempt()
        except Exception as error:
            self._handle_error(error)
        else:
            with suppress(Exception):
                connection.close()

    async def _run_async(self) -> None:
        try:
            connection = await self._attempt()
        except Exception as error:
            self._handle_error(error)
        else:
            await connection.close()

    def _handle_error(self, error: Exception) -> None:
        if self._driver.is_refusal(error):
            self._gate.counts.add_refusal()
        else:
            self._is_off = True
