"""Nameless files to share with a child."""

import fcntl
import os
from io import FileIO

from forebay._native import LINUX_CALLS

# A Python that was built against an old C library lacks it.
if not (LINUX_CALLS and hasattr(os, "memfd_create")):
    import tempfile


def scratch_file() -> FileIO:
    """Every write goes to its end. On Linux it needs no disk, which may be full or read-only."""
    if LINUX_CALLS and hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("forebay")
    else:
        descriptor, path = tempfile.mkstemp()
        os.unlink(path)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    return FileIO(descriptor, "r+")
