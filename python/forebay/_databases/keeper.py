"""A thread that uncounts closed connections, takes idle ones from pools, and probes."""

import os
from contextlib import suppress
from typing import NoReturn

from forebay._databases.state import process
from forebay._unpatched import sleep, start_new_thread

_WHILE_ANY_WAIT = 0.004
_OTHERWISE = 0.025

_started: dict[int, object] = {}


def start() -> None:
    """Only in a worker: a process that has threads is not safe to fork."""
    if _started.setdefault(os.getpid(), mine := object()) is mine:
        with suppress(RuntimeError):
            start_new_thread(_keep, ())


def _keep() -> NoReturn:
    while True:
        has_waiters = False
        # A subclass of the app's may raise anything.
        with suppress(Exception):
            has_waiters = _look()
        sleep(_WHILE_ANY_WAIT if has_waiters else _OTHERWISE)


def _look() -> bool:
    for key, pool in process.pools.copy().items():
        if pool.is_closed():
            process.pools.pop(key, None)
    gates = process.gates.copy().values()
    for gate in gates:
        gate.sweep()
        if gate.probe:
            gate.probe.run_if_due()
        if gate.is_wanted():
            # Requests have ended and pools have lent since it last did.
            gate.republish()
            for idle in {it.pool for it in gate.places.copy() if it.pool and not it.is_lent}:
                idle.shed_soon()
    return any(gate.has_waiters() for gate in gates)
