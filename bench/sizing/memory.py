"""Does a large app stay within its memory, even when more workers would be welcome?"""

import os
import signal
import time
from collections.abc import Callable
from functools import partial

from .. import load, process_tree
from ..cell import Cell
from ..result import Result, number
from ..section import Case, Section
from ..servers import FOREBAY, WITH_SIZING_PEERS, pick

_RATE = 100
_PATIENCE_SECONDS = 10
_BURST_CLIENTS = 6
_SECONDS = 9
_SAMPLE_SECONDS = 0.05
# Apache's prefork would go on to 150 copies of the app, and take the machine with it.
CEILING_MB = 2048


def watch(
    pid: int, run: load.Run, is_done: Callable[[], bool] = lambda: True
) -> list[tuple[float, float, int]]:
    """The second, the PSS in MB and the number of processes, until the load ends and `is_done`."""
    readings: list[tuple[float, float, int]] = []
    while not readings or run.is_running or not is_done():
        pss_mb = process_tree.pss_kb(pid) / 1024
        readings.append((run.elapsed, pss_mb, len(process_tree.pids(pid))))
        if pss_mb > CEILING_MB:
            os.killpg(pid, signal.SIGSTOP)
        time.sleep(_SAMPLE_SECONDS)
    return readings


def _measure(limit_mb: int, cell: Cell) -> Result:
    seconds = cell.seconds or _SECONDS
    third = seconds / 3
    manner = {"patience": _PATIENCE_SECONDS, "keep_alive": False}
    streams = [
        load.open_loop("/page", _RATE, duration=seconds, **manner),
        load.closed_loop("/report", _BURST_CLIENTS, start=third, duration=third, **manner),
    ]
    options = ["--memory-limit", f"{limit_mb}M"] if cell.server.name == FOREBAY else []
    with (
        cell.serve("large", options) as server,
        load.start(server.port, streams, seconds + _PATIENCE_SECONDS + 1) as run,
    ):
        readings = watch(server.pid, run)
        report = run.report()
    peak_mb = max(pss_mb for _, pss_mb, _ in readings)
    unanswered = report["/page"].unanswered + report["/report"].unanswered
    return Result(
        score=None if unanswered else peak_mb,
        figures={
            "Peak PSS, MB": ("halted at " if peak_mb > CEILING_MB else "") + number(peak_mb),
            "Most processes": str(max(processes for _, _, processes in readings)),
            "Unanswered": number(unanswered),
            "Page p99 ms": number(report["/page"].latency_ms("p99")),
            "Burst req/s": number(report["/report"].total.successes / third, 1),
            "Readings": str(len(readings)),
        },
        marks={"memory": peak_mb <= limit_mb, "unanswered": not unanswered},
        reports=[report],
        detail={"second, PSS in MB, processes": readings},
    )


SECTION = Section(
    "memory",
    f"A 220 MB app gets {_RATE} new connections a second, with a patience of {_PATIENCE_SECONDS} s."
    f" In the middle third, {_BURST_CLIENTS} more clients flood a route that reads all of its"
    " objects. forebay is told the limit with `--memory-limit`; nothing enforces it, but a server"
    f" is halted at {CEILING_MB:,} MB."
    " Mark: the process tree's PSS never passes it, and everything is answered. Ratio is of peak"
    " PSS, so lower is better.",
    {
        "512M": Case(
            partial(_measure, 512), 16, WITH_SIZING_PEERS + pick("apache", "apache-daemon")
        ),
        "1G": Case(partial(_measure, 1024), 14),
    },
    headline=("Peak PSS, MB", "Unanswered", "Page p99 ms"),
    best=min,
)
