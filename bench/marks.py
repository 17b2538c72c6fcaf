"""The pass marks, and the judging of measurements against them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from .servers import FOREBAY
from .speed import SpeedSample

MAX_PSS_MB = 50
MAX_CONNECTION_KB = 20
MAX_ADDED_STARTUP_MS = 300

# The least ratio of forebay's throughput to a peer's, by app. Holding a mark against both
# granian and uvicorn is holding it against the faster of them.
MIN_RATIOS = {
    "wsgi": {"granian": 1.3, "bjoern": 0.9},
    "flask": {"granian": 1.15, "bjoern": 0.95},
    "django": {"granian": 1.15, "bjoern": 0.95},
    "asgi": {"granian": 1.3, "uvicorn": 1.3},
    "fastapi": {"granian": 1.1, "uvicorn": 1.1},
}


@dataclass(frozen=True)
class Comparison:
    ratio: float  # forebay's median rate over the peer's
    failures: int  # on either side: a failing peer is no yardstick

    def verdict(self, least: float) -> str:
        return verdict(self.ratio >= least, self.failures)


def compare(samples: Mapping[str, Sequence[SpeedSample]], peer: str) -> Comparison | None:
    """Compare forebay with a peer, given one case's samples by server."""
    if peer == FOREBAY or FOREBAY not in samples:
        return None
    ours, theirs = samples[FOREBAY], samples[peer]
    return Comparison(
        ratio=median(sample.rate for sample in ours) / median(sample.rate for sample in theirs),
        failures=sum(sample.totals.failures for sample in (*ours, *theirs)),
    )


def verdict(within_mark: bool, failures: int) -> str:
    if failures:
        return "**missed** (errors)"
    return "met" if within_mark else "**missed**"


def spread(values: Sequence[float]) -> float:
    """The range of the values, as a fraction of their median."""
    return (max(values) - min(values)) / median(values)
