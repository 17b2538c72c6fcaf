"""What the system tells about processes. Without /proc each function has a plainer answer, or none.

Whatever the front reads too, such as a process's state and memory, is read only in forebay-sys.
"""

import fcntl
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from forebay import _native
from forebay._lenient import list_directory, read_file, read_link
from forebay._native import LINUX_CALLS

_PROC = "/proc"
_TCP_LISTEN = "0A"
_MAX_PATH_ON_MACOS = 1024


class Process(NamedTuple):
    pid: int
    name: str


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    group: int
    cpu_seconds: float  # With those of its reaped children, so that a replaced worker still counts.
    threads: int


def open_descriptors() -> list[int]:
    """Return numbers that may be open. The listing's own descriptor is already closed."""
    names = _list("self/fd") or list_directory("/dev/fd")
    return sorted(map(int, names)) or list(range(1024))


def descriptor_path(descriptor: int) -> str | None:
    if sys.platform == "darwin":
        with suppress(OSError):
            path = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(_MAX_PATH_ON_MACOS))
            return os.fsdecode(path.partition(b"\0")[0])
    return read_link(f"{_PROC}/self/fd/{descriptor}") if LINUX_CALLS else None


def holds_write_lock(descriptor: int) -> bool:
    """By `flock` or `fcntl`. One for reading keeps no other reader out."""
    if not (rows := _read(f"self/fdinfo/{descriptor}").splitlines()):
        return _native.may_hold_write_lock(descriptor)
    return any(row.startswith("lock:") and " WRITE " in row for row in rows)


def native_threads() -> dict[int, str]:
    """Return the name of each thread of this process, by its native id."""
    return {int(task): _read(f"self/task/{task}/comm").strip() for task in _list("self/task")}


def running_children() -> list[Process]:
    # Saves the scan below.
    if not _native.has_children():
        return []
    if not (table := processes()):
        return [Process(0, "of unknown name")]
    return [
        Process(pid, stat.name)
        for pid, stat in table.items()
        if stat.parent == os.getpid() and stat.state != "Z"
    ]


def processes(pids: Iterable[int] | None = None) -> dict[int, Stat]:
    found = _native.processes(None if pids is None else list(pids))
    return {pid: Stat(*found[pid]) for pid in sorted(found)}


def family(root: int) -> dict[int, Stat]:
    """The process and its descendants."""
    return processes(_native.process_tree(root))


def proportional_memory(pid: int) -> int:
    return _native.process_memory(pid)[1]


def is_running(pid: int) -> bool:
    """A zombie is not."""
    if pid <= 0:
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return all(stat.state != "Z" for stat in processes([pid]).values())


def tcp_listeners(port: int) -> Iterator[tuple[bytes, int]]:
    """Yield the packed address and the inode of each socket listening on `port`."""
    for table in ("tcp", "tcp6"):
        for row in _read(f"net/{table}").splitlines()[1:]:
            columns = row.split()
            host, _, hex_port = columns[1].partition(":")
            if columns[3] == _TCP_LISTEN and int(hex_port, 16) == port:
                words = (int(host[start : start + 8], 16) for start in range(0, len(host), 8))
                yield b"".join(word.to_bytes(4, sys.byteorder) for word in words), int(columns[9])


def unix_socket_inodes(path: str) -> list[int]:
    rows = (row.split(maxsplit=7) for row in _read("net/unix").splitlines()[1:])
    return [int(columns[6]) for columns in rows if columns[7:] == [path]]


def socket_owner(inodes: list[int]) -> Process | None:
    """Return the lowest process that holds one of the sockets: usually a server's parent."""
    links = {f"socket:[{inode}]" for inode in inodes}
    for pid, stat in processes().items() if links else ():
        if any(read_link(f"{_PROC}/{pid}/fd/{name}") in links for name in _list(f"{pid}/fd")):
            return Process(pid, stat.name)
    return None


def first_variable(name: str) -> str | None:
    """The variable as this process was started with it, whatever has happened to it since."""
    pairs = (item.partition("=") for item in _read("self/environ").split("\0"))
    return next((value for key, _, value in pairs if key == name), None)


def _read(path: str) -> str:
    return read_file(f"{_PROC}/{path}") if LINUX_CALLS else ""


def _list(path: str) -> list[str]:
    return list_directory(f"{_PROC}/{path}") if LINUX_CALLS else []
