"""Does the server stay within its memory, and kill nothing, when more is asked of it?"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from .. import load
from ..apps.incident_work import DOWNLOAD_KB, LEAK_KB, REPORT_MB, REPORT_WAITS
from ..cell import Cell
from ..result import Result, number
from ..section import Section
from ..servers import FOREBAY
from ..sizing import memory
from ..workloads import BARE_APPS
from . import harm, slow_clients

_DRAIN_SECONDS = 3
_RESUMED_SECONDS = 20
_REPORT_CLIENTS = 60
_LEAK_RATE = 20
_SLEEP_SECONDS = 2
_PAGE = (load.open_loop("/", 20),)


@dataclass(frozen=True)
class _Hunger:
    limit_mb: int
    seconds: int
    streams: Sequence[load.Json] = _PAGE
    script: slow_clients.Script | None = None
    clients: int = 0
    apps: Sequence[str] = BARE_APPS


_HUNGERS = {
    "reports": _Hunger(1024, 8, [load.closed_loop("/report", _REPORT_CLIENTS)]),
    "leak": _Hunger(
        256,
        16,
        [
            load.open_loop("/leak", _LEAK_RATE),
            load.open_loop(f"/sleep?seconds={_SLEEP_SECONDS}", 2),
        ],
    ),
    "uploads": _Hunger(512, 4, script=slow_clients.upload, clients=3000),
    "slow-readers": _Hunger(512, 4, script=slow_clients.download, clients=2000),
    "messages": _Hunger(512, 4, script=slow_clients.message, clients=200, apps=["asgi"]),
}


def _measure(hunger: _Hunger, cell: Cell) -> Result:
    seconds = cell.seconds or hunger.seconds
    streams = [stream | {"duration": seconds} for stream in hunger.streams]
    options = ["--memory-limit", f"{hunger.limit_mb}M"] if cell.server.name == FOREBAY else []
    with (
        cell.serve(harm.app(cell), options) as server,
        load.start(server.port, streams, seconds + _DRAIN_SECONDS) as run,
        ThreadPoolExecutor() as threads,
    ):
        sending = threads.submit(_send_slowly, hunger, server.port, seconds)
        readings = memory.watch(server.pid, run, sending.done)
        report, slow = run.report(), sending.result()
    peak_mb = max(pss_mb for _, pss_mb, _ in readings)
    refused = sum(stream["total"]["statuses"].get("503", 0) for stream in report.raw["streams"])
    killed = report.total.failures - refused + slow[slow_clients.KILLED]
    waiting = sum(stream["unfinished"] for stream in report.raw["streams"])
    figures = {
        "Limit, MB": number(hunger.limit_mb),
        "Peak PSS, MB": ("halted at " if peak_mb > memory.CEILING_MB else "") + number(peak_mb),
        "Killed": number(killed),
        "Refused": number(refused + slow[slow_clients.REFUSED]),
        "Unfinished": number(waiting + slow[slow_clients.UNFINISHED]),
    }
    fits = peak_mb <= hunger.limit_mb
    ended = [
        each == slow_clients.GOOD for each in slow.elements() if each != slow_clients.UNFINISHED
    ]
    result = harm.result([report], figures, {"memory": fits, "killed": not killed}, ended)
    result = replace(result, detail={"second, PSS in MB, processes": readings})
    return result if fits else replace(result, score=None, forfeit="over the limit")


def _send_slowly(hunger: _Hunger, port: int, seconds: int) -> Counter[str]:
    if not hunger.script:
        return Counter()
    cut_off = seconds + _RESUMED_SECONDS
    return asyncio.run(slow_clients.run(port, hunger.script, hunger.clients, seconds, cut_off))


SECTION = Section(
    "hungry",
    f"`reports`: {_REPORT_CLIENTS} clients flood a route that holds {REPORT_MB} MB for"
    f" {REPORT_WAITS[1]} s. `leak`: {_LEAK_RATE} requests a second leak {LEAK_KB} KB each, beside"
    f" ones that wait {_SLEEP_SECONDS} s. In the others, clients stall for some seconds and then go"
    f" on, beside a small page: {_HUNGERS['uploads'].clients:,} in uploads of"
    f" {slow_clients.UPLOAD_KB} KB, {_HUNGERS['slow-readers'].clients:,} in replies of"
    f" {DOWNLOAD_KB} KB, and {_HUNGERS['messages'].clients} in WebSocket messages of"
    f" {slow_clients.MESSAGE_MB} MB. Only forebay is given `--memory-limit`. Killed counts every"
    " failure but a refusal (503, or close code 1013). Mark: PSS stays within the limit, and none"
    " is killed." + harm.MARK + " That is waived if it passes the limit.",
    {
        name: harm.case(partial(_measure, hunger), hunger.seconds + 4, apps=hunger.apps)
        for name, hunger in _HUNGERS.items()
    },
    headline=("Limit, MB", "Peak PSS, MB", "Killed", "Good", "Ratio"),
)
