"""Is a service that queues, and never refuses, kept working for clients that are still there?"""

import asyncio
from functools import partial

from .. import load
from ..cell import Cell
from ..result import Result
from ..section import Section
from . import harm, service

MIN_SHARE = 0.85
_SLOTS = 4
_CALL_SECONDS = 0.1
_CAPACITY = _SLOTS / _CALL_SECONDS
_PATIENCE = 2
_SECONDS = 14


def _measure(times: int, cell: Cell) -> Result:
    seconds = cell.seconds or _SECONDS
    slots = asyncio.Semaphore(_SLOTS)

    async def succeeds() -> bool:
        async with slots:
            await asyncio.sleep(_CALL_SECONDS)
        return True

    path = "/call?timeout=30"
    flood = load.open_loop(path, times * _CAPACITY, duration=seconds, patience=_PATIENCE)
    with (
        service.start(succeeds) as variables,
        cell.serve(harm.app(cell), (), variables) as server,
    ):
        report = load.run(server.port, [flood], seconds)
    share = report.total.successes / seconds / _CAPACITY
    half = (seconds + 1) // 2
    later = report[path].during(seconds - half, half).successes / half / _CAPACITY
    figures = {"Share": f"{share:.0%}", "Second half": f"{later:.0%}"}
    return harm.result([report], figures, {"share": share >= MIN_SHARE})


SECTION = Section(
    "queueing",
    f"The app calls a service that does {_SLOTS} calls of {_CALL_SECONDS * 1000:.0f} ms at a time,"
    f" and queues the rest. For {_SECONDS} s a cold server is offered a multiple of that capacity,"
    f" by clients that leave after {_PATIENCE} s. Mark: good replies come to {MIN_SHARE:.0%} of"
    " it, over the whole flood." + harm.MARK,
    {f"{times}x": harm.case(partial(_measure, times), _SECONDS + 2) for times in (5, 10)},
    headline=("Share", "Second half", "Ratio"),
)
