"""Do requests that first look like sleepers, and then compute, get finished?"""

from functools import partial

from .. import load
from ..cell import Cell
from ..result import Result, number
from ..section import Section
from . import harm

MIN_CORES = 0.8
MAX_P95_MS = 100
_CLIENTS = 200
_LIGHT = "/sleep?seconds=0.003"
_LIGHT_RATE = 20
_LIGHT_PATIENCE = 2
_SECONDS = 20
_TIMINGS = {"short-wait": (0.2, 0.4), "long-wait": (1, 0.2)}


def _measure(wait: float, compute: float, cell: Cell) -> Result:
    seconds = cell.seconds or _SECONDS
    path = f"/render?wait={wait}&compute={compute}"
    light_seconds = max(1, seconds - _LIGHT_PATIENCE)
    streams = [
        load.closed_loop(path, _CLIENTS, duration=seconds),
        load.open_loop(_LIGHT, _LIGHT_RATE, duration=light_seconds, patience=_LIGHT_PATIENCE),
    ]
    with cell.serve(harm.app(cell)) as server:
        report = load.run(server.port, streams, seconds)
    cores = report[path].total.successes * compute / seconds / cell.cores
    p95 = harm.latency_ms(report[_LIGHT], "p95")
    figures = {
        "Cores": f"{cores:.0%}",
        "Light p95 ms": number(p95, 1),
        "Light lost": number(report[_LIGHT].unanswered),
    }
    marks = {"cores": cores >= MIN_CORES, "light": p95 is not None and p95 < MAX_P95_MS}
    return harm.result([report], figures, marks)


SECTION = Section(
    "wait-then-compute",
    f"For {_SECONDS} s, {_CLIENTS} clients flood a cold route, which under ASGI runs in FastAPI's"
    " pool. "
    + "".join(f"In `{k}` it waits {w} s and computes for {c} s. " for k, (w, c) in _TIMINGS.items())
    + f"A light route gets {_LIGHT_RATE} requests a second. Mark: finished requests account for"
    f" {MIN_CORES:.0%} of the cores, and the light p95 is under {MAX_P95_MS} ms with none lost."
    + harm.MARK,
    {name: harm.case(partial(_measure, *each), _SECONDS + 2) for name, each in _TIMINGS.items()},
    headline=("Cores", "Light p95 ms", "Ratio"),
)
