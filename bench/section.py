"""How a workload is declared: a section, which is one table, and its cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .cell import Cell
from .result import Result
from .servers import FOREBAY, Server, pick
from .workloads import BARE_APPS


@dataclass(frozen=True)
class Case:
    measure: Callable[[Cell], Result | list[Result]]
    seconds: float  # roughly, for one server at the default settings
    servers: Sequence[Server] = pick(FOREBAY)  # that run it unless others are named
    apps: Sequence[str] = BARE_APPS
    any_server: bool = True  # False if a server needs a set-up of the case's own
    together: bool = False  # one cell has all of the servers, and all of the rounds
    one_core: bool = False  # the server has one core and the load the other, or else they share
    by_default: bool = True
    needs: Sequence[str] = ()  # programs, by their names in `machine.versions`
    ratio_mark: float | None = None  # the worst allowed ratio of forebay's score to the best peer's


@dataclass(frozen=True)
class Section:
    name: str
    description: str  # of the load and the marks, printed above the table
    cases: Mapping[str, Case]
    headline: Sequence[str]  # the figures that are published
    best: Callable[..., float] = max  # of the scores
    has_a_row_for_each_server: bool = False  # when published, in place of a column
    # Rows to publish, in place of one for each case.
    summarise: Callable[[Sequence[Result]], list[dict[str, str]]] | None = None
