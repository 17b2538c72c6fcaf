"""Do cheap requests stay fast beside costly ones that have the same path?"""

from .. import load
from ..cell import Cell
from ..result import Result, number
from ..section import Section
from ..workloads import BROWSER_HEADERS
from . import harm

MAX_P99_MS = 40
_CHEAP_SECONDS = 0.008
_CHEAP_RATE = 30
_COSTLY_SECONDS = 0.25
_COSTLY_CORES = 0.6
_PATIENCE = 5
_SECONDS = 20


def _measure(cell: Cell) -> Result:
    seconds = cell.seconds or _SECONDS

    def queries(name: str, cost: float, rate: float) -> load.Json:
        headers = BROWSER_HEADERS | {"Content-Type": "application/json"}
        # Of one length, so that only the body's content tells them apart.
        request = {"method": "POST", "path": "/query", "headers": headers, "body": f"{cost:.3f}"}
        return load.open_loop(name, rate, requests=[request], duration=seconds, patience=_PATIENCE)

    streams = [
        queries("cheap", _CHEAP_SECONDS, _CHEAP_RATE),
        queries("costly", _COSTLY_SECONDS, _COSTLY_CORES * cell.cores / _COSTLY_SECONDS),
    ]
    with cell.serve(harm.app(cell)) as server:
        report = load.run(server.port, streams, seconds + _PATIENCE + 1)
    p99 = harm.latency_ms(report["cheap"], "p99")
    figures = {
        "Cheap p50 ms": number(report["cheap"].latency_ms("p50"), 1),
        "Cheap p99 ms": number(p99, 1),
        "Costly p99 ms": number(report["costly"].latency_ms("p99")),
    }
    return harm.result([report], figures, {"cheap": p99 is not None and p99 < MAX_P99_MS})


SECTION = Section(
    "one-endpoint",
    f"One path gets {_CHEAP_RATE} POSTs a second that take {_CHEAP_SECONDS * 1000:.0f} ms of CPU,"
    f" and enough that take {_COSTLY_SECONDS * 1000:.0f} ms to fill {_COSTLY_CORES:.0%} of the"
    f" cores. Mark: the cheap p99 is under {MAX_P99_MS} ms, with none lost." + harm.MARK,
    {"two-costs": harm.case(_measure, _SECONDS + 2)},
    headline=("Cheap p99 ms", "Ratio"),
)
