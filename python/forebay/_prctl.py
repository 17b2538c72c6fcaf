"""Turns on Linux's flags for this process. Elsewhere, or without ctypes, it does nothing."""

from contextlib import suppress

from forebay._native import LINUX_CALLS

DUMPABLE = 4
CHILD_SUBREAPER = 36


def turn_on(flag: int) -> None:
    if LINUX_CALLS:
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(flag, *map(ctypes.c_ulong, (1, 0, 0, 0)))
