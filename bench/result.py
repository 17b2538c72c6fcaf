"""What a measurement finds about one server: a row of a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from . import load

_FAULTS_SHOWN = 5


@dataclass(frozen=True)
class Result:
    score: float | None  # what servers are compared by; None if this one is no yardstick
    figures: dict[str, str]  # by column
    marks: dict[str, bool]  # whether each was met
    reports: list[load.Report] = field(default_factory=list)
    detail: dict[str, object] = field(default_factory=dict)  # saved, and not shown
    notes: list[str] = field(default_factory=list)  # on what went wrong
    withheld: str = ""  # why the marks cannot be said to be met
    forfeit: str = ""  # why a peer with no score counts as beaten
    failed: bool = False
    # The runner fills in the rest, except `server` in a cell that has several.
    server: str = ""
    command: str = ""
    case: str = ""
    app: str = ""
    round: int = 1

    @classmethod
    def of_faults(
        cls,
        figures: dict[str, str],
        faults: Mapping[str, Sequence[str]],
        detail: dict[str, object] | None = None,
    ) -> "Result":
        """A mark that has no faults was met."""
        notes = [
            f"{mark} ({position} of {len(found):,}): {fault}"
            for mark, found in faults.items()
            for position, fault in enumerate(found[:_FAULTS_SHOWN], start=1)
        ]
        marks = {mark: not found for mark, found in faults.items()}
        return cls(None, figures, marks, [], detail or {}, notes)

    @property
    def missed(self) -> list[str]:
        return [name for name, met in self.marks.items() if not met]

    @property
    def verdict(self) -> str:
        if self.failed:
            return "**not measured** (the run failed)"
        if unsent := sum(report.unsent for report in self.reports):
            return f"**not judged** (the generator could not send {unsent:,} requests)"
        if self.missed:
            return f"**missed** ({', '.join(self.missed)})"
        if self.withheld:
            return f"**not judged** ({self.withheld})"
        return "met" if self.marks else ""

    def __str__(self) -> str:
        cells = [f"{name} {value}" for name, value in self.figures.items()]
        summary = "; ".join(filter(None, [self.server, *cells, self.verdict]))
        return "\n      ".join([summary, *self.notes])


def number(value: float | None, decimals: int = 0) -> str:
    return "none" if value is None else f"{value:,.{decimals}f}"
