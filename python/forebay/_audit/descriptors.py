"""Looks at open descriptors without changing them.

No file is opened, duplicated or closed here: closing any descriptor of a file drops all of the
process's POSIX locks on it, and SQLite depends on those.
"""

import fcntl
import gc
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from forebay import _procfs
from forebay._audit.finding import Kind
from forebay._audit.hub import hub_event_sources
from forebay._unpatched import Socket

_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_MODULES = ("_sqlite3", "apsw", "pysqlite3")
# Whichever process reads one of these first takes the event from all the others.
_EVENTS = ("eventfd", "eventpoll", "inotify", "io_uring", "signalfd", "timerfd")
_FIRST_EPHEMERAL_PORT = 32768


class Leftover(NamedTuple):
    kind: Kind
    text: str
    # Names in the app's code by which it may have come.
    hints: tuple[str, ...]


class Descriptors:
    """Construct it before the app's code runs: those that are open then are not the app's."""

    def __init__(self) -> None:
        self._inherited = set(_open_files())

    def find(self) -> list[Leftover]:
        if self._find():
            # A connection that the app has dropped may only be waiting for the collector.
            gc.collect()
        return self._find()

    def _find(self) -> list[Leftover]:
        of_the_hub = hub_event_sources()
        found: list[Leftover] = []
        for file, descriptors in _open_files().items():
            is_the_hubs = len(descriptors) == 1 and file[2] in of_the_hub
            if file not in self._inherited and not is_the_hubs:
                # It may not be readable, or may have been closed meanwhile.
                with suppress(OSError):
                    found += _describe(descriptors)
        return found


def count_sqlite_files() -> int:
    """One for each connection, unless its database is in memory."""
    count = 0
    for descriptor in _procfs.open_descriptors():
        with suppress(OSError):
            status = os.fstat(descriptor)
            count += stat.S_ISREG(status.st_mode) and _is_sqlite(descriptor, status)
    return count


def _open_files() -> dict[tuple[int, int, str], list[int]]:
    """Return the descriptors of each open file, by device, inode and kind of event source."""
    files: dict[tuple[int, int, str], list[int]] = {}
    for descriptor in _procfs.open_descriptors():
        with suppress(OSError):
            status = os.fstat(descriptor)
            # On macOS a network socket has no inode, so only its number tells it from the rest.
            file = (status.st_dev, status.st_ino or -descriptor, _event_source(descriptor))
            files.setdefault(file, []).append(descriptor)
    return files


def _describe(descriptors: list[int]) -> Iterator[Leftover]:
    descriptor = descriptors[0]
    status = os.fstat(descriptor)
    hints: tuple[str, ...]
    if source := _event_source(descriptor):
        hints = ("get_event_loop", "new_event_loop")
        yield Leftover("no fork", f"leaves an event descriptor ({source})", hints)
    elif stat.S_ISFIFO(status.st_mode) and _has_both_ends(descriptors):
        hints = ("Queue", "Pool", "ProcessPoolExecutor", "pipe")
        yield Leftover("no fork", "leaves a pipe (as in a process pool or queue)", hints)
    elif stat.S_ISSOCK(status.st_mode):
        yield from _describe_socket(descriptor)
    elif any(map(_procfs.holds_write_lock, descriptors)):
        hints = ("flock", "lockf", "acquire", "connect", "open")
        yield Leftover("exclusive", f"holds a lock on {_path(descriptor)}", hints)
    elif stat.S_ISREG(status.st_mode) and _is_sqlite(descriptor, status):
        hints = ("connect", "create_all", "create_engine")
        yield Leftover("no fork", f"leaves an open SQLite file ({_path(descriptor)})", hints)
    elif stat.S_ISREG(status.st_mode):
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
        # Forks share the offset, so each would move the others' reading.
        if flags & os.O_ACCMODE != os.O_WRONLY and _belongs_to_python_file(descriptor):
            text = f"leaves a file open for reading ({_path(descriptor)})"
            yield Leftover("no fork", text, ("open",))
        if flags & os.O_ACCMODE == os.O_WRONLY and not flags & os.O_APPEND:
            text = f"writes {_path(descriptor)} from its beginning"
            yield Leftover("one import", text, ("open", "FileHandler"))


def _describe_socket(descriptor: int) -> Iterator[Leftover]:
    import socket

    # Under a default timeout, wrapping a descriptor makes it non-blocking. Linux skips that for
    # one that claims to be so already; elsewhere it is undone below.
    claimed_type = socket.SOCK_STREAM | getattr(socket, "SOCK_NONBLOCK", 0)
    blocking = os.get_blocking(descriptor)
    borrowed = Socket(-1, claimed_type, 0, descriptor)
    try:
        name, peer = borrowed.getsockname(), None
        is_stream = borrowed.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE) == socket.SOCK_STREAM
        with suppress(OSError):
            peer = borrowed.getpeername()
    finally:
        borrowed.detach()
        if os.get_blocking(descriptor) != blocking:
            os.set_blocking(descriptor, blocking)
    port = name[1] if isinstance(name, tuple) else None
    hints: tuple[str, ...]
    if peer is not None:
        hints = (
            "connect",
            "create_connection",
            "socketpair",
            "new_event_loop",
            "get_event_loop",
            "ping",
            "create_all",
        )
        yield Leftover("no fork", f"leaves a connected socket ({_address(peer)})", hints)
    # A datagram socket is given a port when it first sends.
    elif name and (port is None or (port and (is_stream or port < _FIRST_EPHEMERAL_PORT))):
        hints = (
            "bind",
            "start_http_server",
            "create_server",
            "start_server",
            "listen",
            "HTTPServer",
        )
        yield Leftover("exclusive", f"holds the address {_address(name)}", hints)


def _address(name: Any) -> str:
    if isinstance(name, tuple):
        return f"[{name[0]}]:{name[1]}" if ":" in str(name[0]) else f"{name[0]}:{name[1]}"
    return os.fsdecode(name).replace("\0", "@") or "socket pair"


def _path(descriptor: int) -> str:
    return _procfs.descriptor_path(descriptor) or f"descriptor {descriptor}"


def _event_source(descriptor: int) -> str:
    """These all have the same inode, so only their names tell them apart."""
    kind, _, name = (_procfs.descriptor_path(descriptor) or "").partition(":")
    name = name.strip("[]")
    return name if kind == "anon_inode" and name in _EVENTS else ""


def _has_both_ends(descriptors: list[int]) -> bool:
    """One end alone is a log, or is left from a command that has run."""
    modes = {fcntl.fcntl(each, fcntl.F_GETFL) & os.O_ACCMODE for each in descriptors}
    return len(modes) > 1 or os.O_RDWR in modes


def _is_sqlite(descriptor: int, status: os.stat_result) -> bool:
    if status.st_size:
        return os.pread(descriptor, len(_SQLITE_HEADER), 0) == _SQLITE_HEADER
    # A new database stays empty until its first write, so go by how it was opened.
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    return (
        any(name in sys.modules for name in _SQLITE_MODULES)
        and flags & (os.O_ACCMODE | os.O_APPEND) == os.O_RDWR
        and not _belongs_to_python_file(descriptor)
    )


def _belongs_to_python_file(descriptor: int) -> bool:
    return any(
        type(each) is io.FileIO and not each.closed and each.fileno() == descriptor
        for each in gc.get_objects()
    )
