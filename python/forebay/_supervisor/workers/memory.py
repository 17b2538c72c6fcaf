"""Whether memory has room for new code beside the old, by the rules of forebay-sched."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from forebay import _native
from forebay._settings import Settings
from forebay._sizing.budget import format_size
from forebay._supervisor.workers.app_process import AppProcess


class Room(NamedTuple):
    free: float
    free_at_most: float
    used: int
    limit: int

    @classmethod
    def measure(cls, settings: Settings) -> "Room":
        return cls(*_native.memory_room(settings.memory_limit) or (inf, inf, 0, 0))

    def describe(self) -> str:
        return f"{format_size(self.used)} of {format_size(self.limit)} in use"


def private_memory(process: AppProcess) -> int:
    """What its exit would free."""
    return _native.process_memory(process.pid)[0] if process.pid else 0


def expected_size(app_size: int, is_forked: bool, workers: Sequence[AppProcess]) -> int:
    sizes = [(worker.fresh_size, private_memory(worker)) for worker in workers]
    return _native.expected_size(app_size, is_forked, sizes)
