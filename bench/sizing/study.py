"""The Django study: does forebay, with no option, keep up with a peer tuned for each cell?"""

import itertools
from collections.abc import Sequence
from functools import partial

from .. import load
from ..apps.schema import GATE_VARIABLE
from ..cell import Cell
from ..result import Result, number
from ..section import Case, Section
from ..servers import FOREBAY, pick
from . import database

MIN_RATIO = 0.9
_ROUTES = ("cpu", "io_create", "io_read")
_DELAYS_MS = (0, 100, 200)
_LIMITS = (100, 1000)
_RAMP_SECONDS = 3
_SETTLE_SECONDS = 8
_SECONDS = 12
_REPLIES = 100
_MOST_SECONDS = 150
# Roughly, for a hundred replies on two cores.
_SLOW_SECONDS = {"cpu": 45, "io_read": 14}
_GATED = "uvicorn-workers"


def _tuning(route: str, delay_ms: int, limit: int) -> tuple[list[str], int]:
    """The gunicorns that suit a cell, and how many requests each worker of uvicorn lets in."""
    if route == "cpu":
        # Many at once would share the GIL, and all finish after the cell's end.
        return ["gunicorn-sync"], 3
    if not delay_ms:
        return ["gunicorn-sync", "gunicorn-threads"], 5
    # Reads are limited by PostgreSQL's CPU well before its hundredth connection.
    if route == "io_create" and limit > database.USERS:
        return ["gunicorn-500"], 250
    return ["gunicorn-threads"], 50


def _measure(route: str, delay_ms: int, limit: int, cell: Cell) -> Result:
    least = cell.seconds or _SECONDS
    end = _SETTLE_SECONDS + max(least, _MOST_SECONDS)
    enough = {
        "after": _SETTLE_SECONDS + least,
        "successes": _REPLIES,
        "from_second": _SETTLE_SECONDS,
    }
    path = f"/{database.VIEWS[cell.interface]}/{route}"
    users = load.closed_loop(path, database.USERS, _RAMP_SECONDS, duration=end)
    _, gate = _tuning(route, delay_ms, limit)
    variables = {GATE_VARIABLE: str(gate)} if cell.server.name == _GATED else {}
    with database.serve(cell, delay_ms, limit=limit, variables=variables) as server:
        report = load.run(server.port, [users], end, enough=enough)
    seconds = int(report.raw["elapsed"]) - _SETTLE_SECONDS
    settled = report[path].during(_SETTLE_SECONDS, seconds)
    rate = settled.successes / seconds
    return Result(
        score=rate,
        figures={
            "Req/s": number(rate, 1),
            "Replies": number(settled.successes),
            "Seconds": number(seconds),
            "Errors": number(report.total.failures),
            "p99 ms": number(report[path].latency_ms("p99")),
        },
        marks={"errors": not report.total.failures, "replies": settled.successes >= _REPLIES},
        reports=[report],
    )


def _grid(results: Sequence[Result]) -> list[dict[str, str]]:
    rows: dict[tuple[str, str, int], dict[str, str]] = {}
    for result in (result for result in results if result.server == FOREBAY):
        route, delay, limit = result.case.split("-")
        labels = {"Route": f"`{route}`", "Views": database.VIEWS[result.app]}
        row = rows.setdefault((route, result.app, result.round), labels)
        shown = [result.figures[name] for name in SECTION.headline if name in result.figures]
        text = "; ".join(shown)
        if result.verdict != "met":
            text = f"**{text}**" if result.missed else f"{text} {result.verdict}".strip()
        row[f"{delay}, {limit} conns"] = text
    return list(rows.values())


SECTION = Section(
    "database",
    "Django connects to PostgreSQL for each request. A case names its route, the time that a proxy"
    " adds to each round trip, and the connections allowed. `cpu` sums the squares below 10^7,"
    " `io_create` inserts a row, and `io_read` takes 25 and counts a million. Users ramp to"
    f" {database.USERS} in {_RAMP_SECONDS} s, and Req/s counts from {_SETTLE_SECONDS} s, for"
    f" {_SECONDS} s or until there are {_REPLIES} replies, but at most {_MOST_SECONDS} s. Sync"
    " views are compared with gunicorn, and async ones with uvicorn behind a semaphore, each"
    " sized for the case."
    f" Mark: a Ratio of {MIN_RATIO} to the best peer's Req/s, with no errors from the first"
    " second. A miss is in bold.",
    {
        f"{route}-{delay_ms}ms-{limit}": Case(
            partial(_measure, route, delay_ms, limit),
            _SETTLE_SECONDS + _SLOW_SECONDS.get(route, _SECONDS) + 3,
            pick(FOREBAY, *_tuning(route, delay_ms, limit)[0], _GATED),
            needs=["PostgreSQL"],
            ratio_mark=MIN_RATIO,
        )
        for limit, route, delay_ms in itertools.product(_LIMITS, _ROUTES, _DELAYS_MS)
    },
    headline=("Req/s", "Ratio", "Errors"),
    summarise=_grid,
)
