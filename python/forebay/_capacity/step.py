"""One stretch of load at one rate, and what became of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_IN_TIME = 0.99
_SLIP = 0.02
_STALL = 0.02


class Load(NamedTuple):
    rate: float
    warm_up: float  # Seconds that come first, and are not judged.
    seconds: float
    is_held: bool  # Long enough to be trusted, unlike the steps of the first climb.


class Failure(NamedTuple):
    request: int  # Its place in the mix.
    status: int | None
    detail: str
    others: int  # Requests that were under way.


class Sample(NamedTuple):
    """The server at one moment. Only forebay tells the fields that have defaults."""

    time: float
    workers: int
    threads: int
    memory: int
    running: int = 0
    queued: int = 0
    cores: float = 0
    cause: str = "none"
    nearest_limit: str = "none"
    oldest_running: float = 0


class Use(NamedTuple):
    """Cores, as the mean over a step."""

    ran: float = 0
    waited: float = 0

    @property
    def wanted(self) -> float:
        return self.ran + self.waited


class Step(NamedTuple):
    load: Load
    due: int
    in_time: int
    served: int  # Successes that ended within the judged time, whenever they were due.
    mean: float | None = None
    p50: float | None = None
    p99: float | None = None  # None if more than 1% got no good reply.
    errors: int = 0
    first_error: Failure | None = None
    was_cut_short: bool = False  # By its errors.
    unsent: int = 0
    unanswered: int = 0  # Requests that were given up on.
    most_late: float = 0
    server: Use = Use()
    generator: Use = Use()
    samples: Sequence[Sample] = ()

    @property
    def served_rps(self) -> float:
        return self.served / self.load.seconds

    @property
    def goodput_rps(self) -> float:
        return self.served_rps * self.in_time / max(self.due, 1)

    def is_met(self, lone_latency: float) -> bool:
        is_in_time = not self.was_cut_short and self.in_time >= _IN_TIME * self.due > 0
        return is_in_time and self.has_kept_up(lone_latency)

    def has_stalled(self, lone_latency: float) -> bool:
        """A stall of the machine makes a burst, which is heavy load at any rate."""
        return self.most_late >= max(lone_latency / 2, _STALL)

    def has_kept_up(self, lone_latency: float) -> bool:
        """A queue that grows may stay within the objective for a step, but would not for good."""
        by_chance = 1 + math.sqrt(self.load.rate * lone_latency)
        return self.due - self.served <= _SLIP * self.due + by_chance
