"""Short turns at one load, and the comparison of servers round by round.

A machine's speed can swing within seconds, but the servers of one round have much the same.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from ssl import SSLContext
from statistics import median, quantiles
from typing import TypeVar

from . import client, process_tree, wrk
from .cell import Cell
from .errors import BenchError
from .launcher import Running
from .result import Result, number
from .servers import FOREBAY
from .workloads import App, Request

TURN_SECONDS = 1
MAX_GROWTH_MB = 16

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Turn:
    amount: float  # requests, or MB of a download
    seconds: float
    cpu_seconds: float
    failures: int
    growth_mb: float | None = None  # of PSS, at its peak, since before the first download
    p50_us: int | None = None
    p99_us: int | None = None

    @property
    def rate(self) -> float:
        return self.amount / self.seconds


Taker = Callable[[int], Turn]  # given the seconds


def rotate(items: Sequence[_Item], rounds: int) -> Iterator[_Item]:
    for first in range(rounds):
        for position in range(len(items)):
            yield items[(first + position) % len(items)]


@contextmanager
def serve_all(cell: Cell, app: App, tls: SSLContext | None = None) -> Iterator[dict[str, Running]]:
    with ExitStack() as stack:
        try:
            yield {
                name: stack.enter_context(own.serve(app, tls=tls))
                for name, own in cell.split().items()
            }
            return
        except BenchError as error:
            failure = error
    # Raised inside the block, it would be blamed on every server.
    raise failure


def take(
    cell: Cell, takers: Mapping[str, Taker], rounds: int, warm_up: bool = True
) -> dict[str, list[Turn]]:
    turns: dict[str, list[Turn]] = {name: [] for name in takers}
    try:
        for name in takers if warm_up else ():
            takers[name](TURN_SECONDS)
        for name in rotate(list(takers), cell.settings.rounds or rounds):
            turns[name].append(takers[name](cell.seconds or TURN_SECONDS))
    except BenchError as error:
        raise BenchError(f"{name}: {error}\nIts output is in {cell.named(name).log}") from error
    return turns


def wrk_turn(running: Running, request: Request, connections: int, seconds: int) -> Turn:
    before = process_tree.cpu_seconds(running.pid)
    totals = wrk.run(running.port, request, connections, seconds)
    used = process_tree.cpu_seconds(running.pid) - before
    # This also waits out the abandoned requests, which would run in the next server's turn.
    client.verify(running.port, request)
    elapsed = totals.duration_us / 1e6
    return Turn(totals.requests, elapsed, used, totals.failures, None, totals.p50_us, totals.p99_us)


def compare(turns: Mapping[str, Sequence[Turn]], min_ratios: Mapping[str, float]) -> list[Result]:
    """A result for each server. forebay's has the marks, and each peer's has the ratio."""
    ours, marks, results = turns.get(FOREBAY), {}, []
    if ours and ours[0].growth_mb is not None:
        marks["memory"] = max(turn.growth_mb or 0 for turn in ours) < MAX_GROWTH_MB
    for name, own in turns.items():
        cells = figures(own)
        if ours and name != FOREBAY:
            cells["Ratio"] = describe_ratio(ours, own)
            if least := min_ratios.get(name):
                marks[f"{least} x {name}"] = rate(ours) >= least * rate(own)
                # A failing peer is no yardstick.
                is_clean = not any(turn.failures for turn in (*ours, *own))
                marks["errors"] = marks.get("errors", True) and is_clean
        own_marks = marks if name == FOREBAY else {}
        results.append(Result(rate(own), cells, own_marks, detail={"turns": own}, server=name))
    return results


def rate(turns: Sequence[Turn]) -> float:
    """Over all the turns. Unlike medians, two of these divide into the ratio of the same rounds."""
    return sum(turn.amount for turn in turns) / sum(turn.seconds for turn in turns)


def describe_ratio(ours: Sequence[Turn], theirs: Sequence[Turn]) -> str:
    low, _, high = ratio_quartiles(ours, theirs)
    return f"{rate(ours) / rate(theirs):.2f} ({low:.2f} to {high:.2f})"


def ratio_quartiles(ours: Sequence[Turn], theirs: Sequence[Turn]) -> list[float]:
    ratios = [our.rate / their.rate for our, their in zip(ours, theirs, strict=True)]
    return quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3


def figures(turns: Sequence[Turn]) -> dict[str, str]:
    rates = [turn.rate for turn in turns]
    # Summed, because the kernel counts CPU time in ticks that are coarse beside one turn.
    cpu_seconds = sum(turn.cpu_seconds for turn in turns)
    cells = {
        "Rounds": str(len(turns)),
        "Req/s" if turns[0].growth_mb is None else "MB/s": number(rate(turns)),
        "Spread": f"{(max(rates) - min(rates)) / median(rates):.0%}",
        "CPU µs": number(cpu_seconds * 1e6 / sum(turn.amount for turn in turns), 1),
        "Busy": f"{cpu_seconds / sum(turn.seconds for turn in turns):.0%}",
    }
    if turns[0].p50_us is not None:
        cells["p50 µs"] = number(median(turn.p50_us or 0 for turn in turns))
        cells["p99 µs"] = number(median(turn.p99_us or 0 for turn in turns))
    if turns[0].growth_mb is not None:
        return cells | {"Growth, MB": number(max(turn.growth_mb or 0 for turn in turns), 1)}
    return cells | {"Failed": str(sum(turn.failures for turn in turns))}
