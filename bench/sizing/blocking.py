"""Do requests that only wait all get into the app, and soon?"""

from functools import partial

from .. import load
from ..apps.work import BURST_SECONDS
from ..cell import Cell
from ..result import Result, number
from ..section import Case, Section
from ..servers import FIXED, FOREBAY, WITH_SIZING_PEERS, pick

MAX_UNSEEN_SECONDS = 1.5
MAX_KNOWN_SECONDS = 0.3
MAX_LONG_SECONDS = 103
_BURST = 300
_EARLIER = 10
_BURST_CUT_OFF = 2 * BURST_SECONDS + 1
_LONG_CLIENTS = 200
_LONG_REQUESTS = 2000
_LONG_CUT_OFF = 130
_LONG_PEER_CUT_OFF = 12


def _measure_burst(earlier: int, most: float, cell: Cell) -> Result:
    stream = load.closed_loop("/entered", _BURST, count=_BURST, keep_bodies=_BURST)
    with cell.serve("mixed") as server:
        if earlier:
            few = load.closed_loop("/entered", earlier, count=earlier)
            load.run(server.port, [few], _BURST_CUT_OFF)
        report = load.run(server.port, [stream], cell.seconds or _BURST_CUT_OFF)
    entries = [float(body) - report.raw["started_at"] for body in report["/entered"].raw["bodies"]]
    return _result(report, "/entered", _BURST, max(entries, default=0), most)


def _measure_long(cell: Cell) -> Result:
    stream = load.closed_loop("/long-wait", _LONG_CLIENTS, count=_LONG_REQUESTS)
    cut_off = _LONG_CUT_OFF if cell.server.name == FOREBAY else _LONG_PEER_CUT_OFF
    with cell.serve("mixed") as server:
        report = load.run(server.port, [stream], cell.seconds or cut_off)
    return _result(report, "/long-wait", _LONG_REQUESTS, report.raw["elapsed"], MAX_LONG_SECONDS)


def _result(report: load.Report, path: str, requests: int, seconds: float, most: float) -> Result:
    total = report[path].total
    complete = total.successes == requests
    if report.raw["cut_off"]:
        took, marks = f"cut off at {report.raw['elapsed']:.0f}", {"cut off": False}
    else:
        took, marks = number(seconds, 3), {"time": seconds <= most, "errors": complete}
    return Result(
        score=seconds if complete else None,
        figures={
            "Seconds": took,
            "Answered": f"{total.successes:,} of {requests:,}",
            "Errors": number(total.failures),
        },
        marks=marks,
        reports=[report],
    )


SECTION = Section(
    "blocking",
    f"`burst`: {_BURST} requests that each wait {BURST_SECONDS} s reach a new server at once."
    f" Mark: by the app's own clock, the last is inside it {MAX_UNSEEN_SECONDS} s after the first"
    f" connection was begun. `burst-known`: the route has answered {_EARLIER} requests before."
    f" Mark: {MAX_KNOWN_SECONDS} s."
    f" `long`: {_LONG_CLIENTS} clients make {_LONG_REQUESTS:,} requests that"
    f" each wait 10 s. Mark: {MAX_LONG_SECONDS} s. None allows an error. Ratio is of Seconds, so"
    " lower is better.",
    {
        "burst": Case(
            partial(_measure_burst, 0, MAX_UNSEEN_SECONDS), 7, WITH_SIZING_PEERS + pick(FIXED)
        ),
        "burst-known": Case(
            partial(_measure_burst, _EARLIER, MAX_KNOWN_SECONDS), 7, pick(FOREBAY, FIXED)
        ),
        "long": Case(_measure_long, 102),
    },
    headline=("Seconds",),
    best=min,
)
