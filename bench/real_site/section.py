"""With no option, does forebay serve a real site as well as the best setting of the best peer?"""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from .. import load, process_tree, turns
from ..cell import Cell
from ..errors import BenchError
from ..launcher import Running
from ..result import Result, number
from ..section import Case, Section
from ..servers import FOR_A_SWEEP, FOREBAY, pick
from .sites import SITES, Site, fill_database

MIN_RATIO = 1.05
_CLIENTS = 32
_WARM_UP_SECONDS = 3
_SWEEP_SECONDS = 4
_TURN_SECONDS = 3
_ROUNDS = 8
_SHARES = (0.3, 0.7)
_LATENCY_ROUNDS = 3
_LATENCY_SECONDS = 6
_SOAK_SECONDS = 600
_SOAK_SHARE = 0.7
_CUT_OFF_MARGIN = 10


@dataclass(frozen=True)
class Reading:
    setting: str
    turns: list[turns.Turn]
    latencies_ms: dict[float, tuple[float, float]]  # p50 and p99, by the share of capacity
    pss_mb: float
    failures: int


def judge(readings: Mapping[str, Reading]) -> list[Result]:
    """The best peer is the one with the highest rate."""
    ours = readings.get(FOREBAY)
    peers = {name: turns.rate(each.turns) for name, each in readings.items() if name != FOREBAY}
    best = max(peers, key=peers.__getitem__, default=None)
    results = []
    for name, own in readings.items():
        figures = {"Setting": own.setting or "no option", "Req/s": number(turns.rate(own.turns), 1)}
        for share, (p50, p99) in own.latencies_ms.items():
            figures[f"p50, p99 ms at {share:.0%}"] = f"{p50:.1f}, {p99:.1f}"
        figures |= {"PSS, MB": number(own.pss_mb), "Failed": str(own.failures)}
        if ours and own is not ours:
            figures["Ratio"] = turns.describe_ratio(ours.turns, own.turns)
        marks = _marks(own, readings[best]) if own is ours and best else {}
        detail: dict[str, object] = {"turns": own.turns}
        results.append(Result(turns.rate(own.turns), figures, marks, detail=detail, server=name))
    return results


def _marks(ours: Reading, best: Reading) -> dict[str, bool]:
    return {
        "rate": turns.rate(ours.turns) >= MIN_RATIO * turns.rate(best.turns),
        **{
            f"p99 at {share:.0%}": p99 <= best.latencies_ms[share][1]
            for share, (_, p99) in ours.latencies_ms.items()
        },
        "memory": ours.pss_mb <= best.pss_mb,
        "errors": not ours.failures,
    }


def _measure(name: str, cell: Cell) -> list[Result]:
    site, cells = SITES[name], cell.split()
    serve = partial(_serve, site, cell.rig.once(fill_database, name))
    settings = dict.fromkeys(cells, "")
    for peer in cells.keys() & site.settings.keys():
        rates = {}
        for setting in site.settings[peer]:
            with serve(cells[peer], setting) as running:
                turn = _turn(site, running, _SWEEP_SECONDS)
            rates[setting] = 0 if turn.failures else turn.rate
        settings[peer] = max(rates, key=rates.__getitem__)

    with ExitStack() as stack:
        started = {each: stack.enter_context(serve(cells[each], settings[each])) for each in cells}
        takers = {each: partial(_turn, site, running) for each, running in started.items()}
        briefly = replace(cell, settings=replace(cell.settings, seconds=_TURN_SECONDS))
        taken = turns.take(briefly, takers, _ROUNDS, warm_up=False)
        busy_kb = {each: process_tree.pss_kb(running.pid) for each, running in started.items()}
        peers = [own for each, own in taken.items() if each != FOREBAY]
        capacity = max(map(turns.rate, peers or taken.values()))
        paced = {share: _pace(site, started, share * capacity) for share in _SHARES}
        soaked = _soak(site, started, _SOAK_SHARE * capacity, cell.seconds or _SOAK_SECONDS)
        readings = {}
        for each, running in started.items():
            streams = [soaked[each], *(it for own in paced.values() for it in own[each])]
            readings[each] = Reading(
                settings[each],
                taken[each],
                {share: _latencies_ms(own[each]) for share, own in paced.items()},
                max(busy_kb[each], process_tree.pss_kb(running.pid)) / 1024,
                sum(it.failures for it in taken[each]) + sum(it.unanswered for it in streams),
            )
    return judge(readings)


@contextmanager
def _serve(site: Site, variables: Mapping[str, str], cell: Cell, setting: str) -> Iterator[Running]:
    with cell.serve(site.app, setting.split(), variables) as running:
        _turn(site, running, _WARM_UP_SECONDS)
        yield running


def _turn(site: Site, running: Running, seconds: int) -> turns.Turn:
    before = process_tree.cpu_seconds(running.pid)
    clients = site.stream({"loop": "closed", "clients": _CLIENTS}, seconds)
    report = load.run(running.port, [clients], seconds + _CUT_OFF_MARGIN)
    used, stream = process_tree.cpu_seconds(running.pid) - before, report["site"]
    if not stream.total.successes:
        raise BenchError("no page was served")
    return turns.Turn(stream.total.successes, report.raw["elapsed"], used, stream.unanswered)


def _pace(site: Site, started: Mapping[str, Running], rate: float) -> dict[str, list[load.Stream]]:
    streams: dict[str, list[load.Stream]] = {name: [] for name in started}
    visitors = site.stream({"loop": "open", "rate": rate}, _LATENCY_SECONDS)
    for name in turns.rotate(list(started), _LATENCY_ROUNDS):
        report = load.run(started[name].port, [visitors], _LATENCY_SECONDS + _CUT_OFF_MARGIN)
        streams[name].append(report["site"])
    return streams


def _latencies_ms(streams: list[load.Stream]) -> tuple[float, float]:
    p50, p99 = (
        median(it.latency_ms(each) or math.inf for it in streams) for each in ("p50", "p99")
    )
    return p50, p99


def _soak(
    site: Site, started: Mapping[str, Running], rate: float, seconds: int
) -> dict[str, load.Stream]:
    """All at once, with the rate shared between them."""
    visitors = site.stream({"loop": "open", "rate": rate / len(started)}, seconds)
    with ExitStack() as stack:
        runs = {
            name: stack.enter_context(load.start(it.port, [visitors], seconds + _CUT_OFF_MARGIN))
            for name, it in started.items()
        }
        return {name: run.report()["site"] for name, run in runs.items()}


SECTION = Section(
    "real-site",
    "`wagtail` is a magazine of 100 articles, and `fastapi` a catalogue on SQLAlchemy and asyncpg."
    " The server, PostgreSQL and the load share both cores. Each peer has the best setting of a"
    f" sweep. Req/s is with {_CLIENTS} closed-loop clients, in turns, and Ratio is forebay's over"
    " the peer's. The latencies are of an open loop at a share of the best peer's rate. PSS is the"
    f" higher of a reading after the turns and one {_SOAK_SECONDS // 60} minutes later, in which"
    f" the servers share {_SOAK_SHARE:.0%} of that rate."
    f" Mark: {MIN_RATIO} times the best peer's"
    " rate, with neither p99 nor PSS above that peer's, and no errors.",
    {
        name: Case(
            partial(_measure, name),
            240,
            (*pick(FOREBAY), *FOR_A_SWEEP),
            [site.app.interface],
            any_server=False,
            together=True,
            needs=["PostgreSQL", "wagtail", "sqlalchemy"],
        )
        for name, site in SITES.items()
    },
    headline=(
        "Setting",
        "Req/s",
        "Ratio",
        *(f"p50, p99 ms at {share:.0%}" for share in _SHARES),
        "PSS, MB",
        "Failed",
    ),
    has_a_row_for_each_server=True,
)
