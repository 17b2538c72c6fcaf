"""What a sizing section is, and what it finds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from .. import load
from .rig import Cell


@dataclass(frozen=True)
class Result:
    score: float | None  # what servers are compared by; None if this one is no yardstick
    figures: dict[str, str]  # by column
    marks: dict[str, bool]  # whether each was met
    reports: list[load.Report]
    detail: dict[str, object] = field(default_factory=dict)  # for the raw samples only

    @property
    def verdict(self) -> str:
        if unsent := sum(report.unsent for report in self.reports):
            return f"**not judged** (the generator could not send {unsent:,} requests)"
        missed = [name for name, met in self.marks.items() if not met]
        return f"**missed** ({', '.join(missed)})" if missed else "met"


@dataclass(frozen=True)
class Section:
    name: str
    description: str  # of the load and the marks, printed above the table
    cases: Mapping[str, Callable[[Cell], Result]]
    peer_case: str | None  # the one that peers run by default; None if they run none at all
    best: Callable[..., float] = max  # of the scores
    only_if_named: tuple[str, ...] = ()


def number(value: float | None, decimals: int = 0) -> str:
    return "none" if value is None else f"{value:,.{decimals}f}"
