"""How long does a server take to start, and how much memory do it and an idle connection take?"""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from . import client, process_tree, turns, wrk
from .cell import Cell
from .result import Result
from .section import Case, Section
from .servers import FOREBAY, pick
from .workloads import APPS, GET_PAGE

_PSS, _CONNECTION, _STARTUP = "PSS, MB", "KB each", "Start-up ms"
_MOST = {_PSS: 50, _CONNECTION: 20, _STARTUP: 300}
# Under ASGI, a figure may be no higher than this peer's.
_PEERS = {_CONNECTION: "uvicorn", _STARTUP: "granian"}
_LOAD_CONNECTIONS = 64
_LOAD_SECONDS = 1
_ROUNDS = 3


class Reading(NamedTuple):
    pss_mb: float
    connection_kb: float | None  # None for a server without keep-alive
    added_startup_ms: float
    failures: int


def judge(readings: Mapping[str, Sequence[Reading]], interface: str) -> list[Result]:
    results = [_judge_alone(name, own) for name, own in readings.items()]
    medians = {result.server: result.detail for result in results}
    for result in results:
        if result.server == FOREBAY and interface == "asgi":
            for name, peer in _PEERS.items():
                if name in medians.get(peer, {}):
                    result.marks[f"{name}, {peer}"] = result.detail[name] <= medians[peer][name]
    return results


def _judge_alone(server: str, readings: Sequence[Reading]) -> Result:
    *columns, failures = zip(*readings, strict=True)
    figures, medians, marks = {}, {}, {"errors": not any(failures)}
    for (name, most), values in zip(_MOST.items(), columns, strict=True):
        if None in values:
            figures[name] = "no keep-alive"
        else:
            figures[name] = f"{median(values):.1f} ({min(values):.1f} to {max(values):.1f})"
            medians[name] = median(values)
            marks[name] = medians[name] <= most
    figures["Errors"] = str(sum(failures))
    return Result(None, figures, marks if server == FOREBAY else {}, detail=medians, server=server)


def _measure(cell: Cell) -> list[Result]:
    cells = cell.split()
    readings: dict[str, list[Reading]] = {name: [] for name in cells}
    for name in turns.rotate(list(cells), cell.settings.rounds or _ROUNDS):
        readings[name].append(_read(cells[name]))
    return judge(readings, cell.interface)


def _read(cell: Cell) -> Reading:
    app, idle = APPS[cell.app], cell.settings.idle_connections
    import_seconds = cell.launcher.time_import(app)
    with cell.launcher.serve(cell.server, app) as running:
        totals = wrk.run(running.port, GET_PAGE, _LOAD_CONNECTIONS, _LOAD_SECONDS)
        pss_kb, connection_kb = process_tree.pss_kb(running.pid), None
        if cell.server.keeps_alive:
            with client.idle_connections(running.port, idle):
                connection_kb = (process_tree.pss_kb(running.pid) - pss_kb) / idle
    added_ms = (running.startup_seconds - import_seconds) * 1000
    return Reading(pss_kb / 1024, connection_kb, added_ms, totals.failures)


_SERVERS = pick(FOREBAY, "granian", "bjoern", "gunicorn", "uvicorn")
SECTION = Section(
    "footprint",
    f"The process tree's PSS after {_LOAD_SECONDS} s of load; what each of 10,000 idle connections"
    " adds; and the time to the first reply, less that of importing the app. Each is a median,"
    f" with its range. Marks: {_MOST[_PSS]} MB, {_MOST[_CONNECTION]} KB and {_MOST[_STARTUP]} ms."
    " Under ASGI, also no more KB than uvicorn, and no more ms than granian.",
    {"idle": Case(_measure, 14, _SERVERS, together=True, one_core=True)},
    headline=tuple(_MOST),
)
