"""Does a route lose no more than it must while its dependency is ill, and recover with it?"""

import asyncio
import random
import threading
from dataclasses import dataclass
from functools import partial

from .. import load
from ..cell import Cell
from ..result import Result, number
from ..section import Section
from . import harm, service

RECOVERY_SECONDS = 3
_RATE = 40
_PATIENCE = 5
_TIMEOUT = 3
_HEALTHY_SECONDS = 0.1
_NORMAL_MS = 200
_BEFORE_SECONDS = 2
_AFTER_SECONDS = 2
_SECONDS = 6
_LONG_SECONDS = 60


@dataclass(frozen=True)
class _Fault:
    seconds: float
    failing: float = 0
    route: str = "/call"


_FAULTS = {
    "times-out": _Fault(_TIMEOUT + 1),
    "fails": _Fault(_HEALTHY_SECONDS, failing=0.3),
    "slows": _Fault(1.5),
    "self-call": _Fault(_TIMEOUT + 1, route="/self-call"),
}


def _measure(fault: _Fault, seconds: int, cell: Cell) -> Result:
    healed = _BEFORE_SECONDS + (cell.seconds or seconds)
    normal = healed + RECOVERY_SECONDS
    is_ill, chance = threading.Event(), random.Random(cell.settings.seed)

    async def succeeds() -> bool:
        now = fault if is_ill.is_set() else _Fault(_HEALTHY_SECONDS)
        await asyncio.sleep(now.seconds)
        return chance.random() >= now.failing

    calls = load.open_loop(f"{fault.route}?timeout={_TIMEOUT}", _RATE, patience=_PATIENCE)
    streams = [
        calls | {"duration": normal},
        calls | {"name": "after", "start": normal, "duration": _AFTER_SECONDS},
    ]
    with (
        service.start(succeeds) as variables,
        cell.serve(harm.app(cell), (), variables) as server,
        load.start(server.port, streams, normal + _AFTER_SECONDS + _PATIENCE + 1) as run,
    ):
        run.sleep_until(_BEFORE_SECONDS)
        is_ill.set()
        run.sleep_until(healed)
        is_ill.clear()
        report = run.report()
    p95 = harm.latency_ms(report["after"], "p95")
    figures = {"Lost after": number(report["after"].unanswered), "p95 after, ms": number(p95)}
    return harm.result([report], figures, {"recovery": p95 is not None and p95 <= _NORMAL_MS})


SECTION = Section(
    "dependency",
    f"{_RATE} requests a second, with a patience of {_PATIENCE} s, call a service that takes"
    f" {_HEALTHY_SECONDS * 1000:.0f} ms. For {_SECONDS} s, or {_LONG_SECONDS} if the case says so,"
    f" it outlasts the app's timeout of {_TIMEOUT} s, fails {_FAULTS['fails'].failing:.0%} of"
    f" calls, or slows to {_FAULTS['slows'].seconds} s. In `self-call` it times out behind a second"
    f" route of the same server. Mark: from {RECOVERY_SECONDS} s after it recovers, none is lost"
    f" and p95 is within {_NORMAL_MS} ms." + harm.MARK,
    {
        name + suffix: harm.case(
            partial(_measure, fault, seconds), seconds + 8, by_default=not suffix
        )
        for suffix, seconds in (("", _SECONDS), (f"-{_LONG_SECONDS}s", _LONG_SECONDS))
        for name, fault in _FAULTS.items()
    },
    headline=("Good", "p95 after, ms", "Ratio"),
)
