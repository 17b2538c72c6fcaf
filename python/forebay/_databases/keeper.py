"""A thread that uncounts closed connections, takes idle ones from pools, and probes."""

import os
import time
from contextlib import suppress
from typing import NoReturn

from forebay._databases.state import process
from forebay._unpatched import sleep, start_new_thread

_WHILE_ANY_WAIT = 0.004
_OTHERWISE = 0.025
# A sweep asks every connection, and a count that is too high matters only to those who wait.
_SWEEP_PERIOD = 1.0

_started: dict[int, object] = {}


def start() -> None:
    """Only in a worker: a process that has threads is not safe to fork."""
    if _started.setdefault(os.getpid(), mine := object()) is mine:
        with suppress(RuntimeError):
            start_new_thread(_keep, ())


def _keep() -> NoReturn:
    next_sweep = 0.0
    while True:
        has_waiters = False
        if is_sweep_due := time.monotonic() >= next_sweep:
            next_sweep = time.monotonic() + _SWEEP_PERIOD
        # A subclass of the app's may raise anything.
        with suppress(Exception):
            has_waiters = _look(is_sweep_due)
        sleep(_WHILE_ANY_WAIT if has_waiters else _OTHERWISE)


def _look(is_sweep_due: bool) -> bool:
    for key, pool in process.pools.copy().items():
        if pool.is_closed():
            process.pools.pop(key, None)
    gates = process.gates.copy().values()
    starved = {gate.address.server for gate in gates if gate.is_starved()}
    for gate in gates:
        gate.has_starved_neighbour = gate.address.server in starved
        if is_sweep_due or gate.has_waiters() or gate.is_wanted():
            gate.sweep()
        if gate.probe:
            gate.probe.run_if_due()
        if gate.is_wanted():
            # Requests have ended and pools have lent since it last did.
            gate.republish()
            for idle in {it.pool for it in gate.places.copy() if it.pool and not it.is_lent}:
                idle.shed_soon()
    return any(gate.has_waiters() for gate in gates)
