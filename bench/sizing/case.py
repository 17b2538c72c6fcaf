"""One sizing measurement, and its sample."""

import sys
from dataclasses import dataclass

from .. import machine
from ..errors import BenchError
from ..servers import SIZING_SERVERS
from . import SECTIONS
from .rig import Cell, Rig
from .section import Result


@dataclass(frozen=True)
class SizingCase:
    section: str
    name: str
    app: str
    seconds: int | None  # None leaves it to the case

    def __str__(self) -> str:
        return f"{self.section}, {self.name}, {self.app}"

    def measure(self, server: str, rig: Rig, step: int) -> "SizingSample":
        """A server that fails under one load costs its own row, and not the rest of the run."""
        log_name = f"{step:03}-{self.section}-{self.name}-{self.app}-{server}"
        cell = Cell(rig, SIZING_SERVERS[server], self.app, log_name, self.seconds)
        try:
            with machine.running_on(rig.launcher.cores):
                return SizingSample(self, server, SECTIONS[self.section].cases[self.name](cell))
        except BenchError as error:
            print(f"bench: {error}", file=sys.stderr)
            return SizingSample(self, server, None, str(error))


@dataclass(frozen=True)
class SizingSample:
    case: SizingCase
    server: str
    result: Result | None
    error: str | None = None

    def __str__(self) -> str:
        figures = self.result.figures if self.result else {}
        return "; ".join([*(f"{name} {value}" for name, value in figures.items()), self.verdict])

    @property
    def verdict(self) -> str:
        return self.result.verdict if self.result else "**not measured** (the run failed)"

    @property
    def score(self) -> float | None:
        return self.result.score if self.result else None
