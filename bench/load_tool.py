"""Runs a program that sends load for a set time."""

import subprocess
from collections.abc import Sequence

from .errors import BenchError

OVERRUN_SECONDS = 30


def run_load_tool(command: Sequence[str], seconds: int) -> str:
    """Return all that it printed."""
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=seconds + OVERRUN_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise BenchError(f"{command[0]} did not finish") from None
    return result.stdout + result.stderr
