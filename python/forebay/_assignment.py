"""What the supervisor tells a process that is to become a worker."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from forebay._sizing.bounds import Bounds


class Assignment(NamedTuple):
    # From 1, among the workers of its generation.
    number: int
    bounds: Bounds
    # It is the first of its generation, and looks at what the lifespan starts.
    audits: bool

    @classmethod
    def from_json(cls, data: Sequence[Any]) -> "Assignment":
        number, bounds, audits = data
        return cls(number, Bounds.from_json(bounds), audits)
