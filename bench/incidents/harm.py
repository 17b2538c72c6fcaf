"""The mark that every incident has: nearly as many good replies as the fixed setting gives."""

from collections.abc import Callable, Sequence
from functools import partial

from .. import load
from ..cell import Cell
from ..result import Result, number
from ..section import Case
from ..servers import FIXED, FOREBAY, pick
from ..workloads import App

MIN_RATIO = 0.95
MARK = f" Ratio is of Good replies, and must be {MIN_RATIO} of `{FIXED}`'s."

case: Callable[..., Case] = partial(
    Case, servers=pick(FOREBAY, FIXED), any_server=False, ratio_mark=MIN_RATIO
)


def app(cell: Cell) -> App:
    return App("incidents", cell.interface, f"bench.apps.incidents_{cell.interface}")


def result(
    reports: Sequence[load.Report],
    figures: dict[str, str],
    marks: dict[str, bool],
    others: Sequence[bool] = (),
) -> Result:
    """`others` says whether each request that is in no report got a good reply."""
    good = sum(report.total.successes for report in reports) + sum(others)
    errors = sum(report.total.failures for report in reports) + others.count(False)
    figures = {"Good": number(good), "Errors": number(errors), **figures}
    return Result(good, figures, marks, list(reports), forfeit="" if good else "gave none")


def latency_ms(stream: load.Stream, quantile: str) -> float | None:
    """None if any was lost: a quantile of the survivors would flatter the server."""
    return None if stream.unanswered else stream.latency_ms(quantile)
