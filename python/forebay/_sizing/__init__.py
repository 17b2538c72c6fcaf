"""The bounds within which the front chooses the number of workers and threads."""

from forebay._sizing.bounds import Bounds, Threads, choose_bounds, most_workers
from forebay._sizing.budget import (
    check_memory,
    cpu_budget,
    describe_budget,
    explain_no_room_for_template,
    format_size,
)

__all__ = [
    "Bounds",
    "Threads",
    "check_memory",
    "choose_bounds",
    "cpu_budget",
    "describe_budget",
    "explain_no_room_for_template",
    "format_size",
    "most_workers",
]
