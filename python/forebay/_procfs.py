"""What Linux tells about processes. Elsewhere each function has a plainer answer, or none."""

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from forebay._lenient import list_directory, read_file, read_link

_PROC = "/proc"
_TCP_LISTEN = "0A"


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
    names = list_directory(f"{_PROC}/self/fd") or list_directory("/dev/fd")
    return sorted(map(int, names)) or list(range(1024))


def descriptor_path(descriptor: int) -> str | None:
    return read_link(f"{_PROC}/self/fd/{descriptor}")


def holds_write_lock(descriptor: int) -> bool:
    """By `flock` or `fcntl`. One for reading keeps no other reader out."""
    rows = read_file(f"{_PROC}/self/fdinfo/{descriptor}").splitlines()
    return any(row.startswith("lock:") and " WRITE " in row for row in rows)


def native_threads() -> dict[int, str]:
    """Return the name of each thread of this process, by its native id."""
    tasks = f"{_PROC}/self/task"
    return {int(task): read_file(f"{tasks}/{task}/comm").strip() for task in list_directory(tasks)}


def running_children() -> list[Process]:
    if sys.platform == "linux":
        try:
            # Saves the scan below, and reaps nothing.
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return []
    return [
        Process(pid, stat.name)
        for pid, stat in processes().items()
        if stat.parent == os.getpid() and stat.state != "Z"
    ]


def processes() -> dict[int, Stat]:
    return {pid: stat for pid in _pids() if (stat := _stat(pid))}


def family(root: int) -> dict[int, Stat]:
    """The process and its descendants."""
    stats, members = processes(), [root]
    for member in members:
        members.extend(pid for pid, stat in stats.items() if stat.parent == member)
    return {pid: stats[pid] for pid in members if pid in stats}


def proportional_memory(pid: int) -> int:
    rows = (row.split() for row in read_file(f"{_PROC}/{pid}/smaps_rollup").splitlines())
    return next((int(row[1]) * 1024 for row in rows if row[0] == "Pss:"), 0)


def waits_for_a_core(pid: int) -> dict[int, float]:
    """For each thread, the seconds for which it has been ready to run and not running."""
    tasks = f"{_PROC}/{pid}/task"
    counts = (
        (task, read_file(f"{tasks}/{task}/schedstat").split()) for task in list_directory(tasks)
    )
    return {int(task): int(fields[1]) / 1e9 for task, fields in counts if fields}


def is_running(pid: int) -> bool:
    """A zombie is not, though only Linux can tell."""
    if pid <= 0:
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    stat = _stat(pid)
    return stat is None or stat.state != "Z"


def tcp_listeners(port: int) -> Iterator[tuple[bytes, int]]:
    """Yield the packed address and the inode of each socket listening on `port`."""
    for table in ("tcp", "tcp6"):
        for row in read_file(f"{_PROC}/net/{table}").splitlines()[1:]:
            columns = row.split()
            host, _, hex_port = columns[1].partition(":")
            if columns[3] == _TCP_LISTEN and int(hex_port, 16) == port:
                words = (int(host[start : start + 8], 16) for start in range(0, len(host), 8))
                yield b"".join(word.to_bytes(4, sys.byteorder) for word in words), int(columns[9])


def unix_socket_inodes(path: str) -> list[int]:
    rows = (row.split(maxsplit=7) for row in read_file(f"{_PROC}/net/unix").splitlines()[1:])
    return [int(columns[6]) for columns in rows if columns[7:] == [path]]


def socket_owner(inodes: list[int]) -> Process | None:
    """Return the lowest process that holds one of the sockets: usually a server's parent."""
    links = {f"socket:[{inode}]" for inode in inodes}
    for pid in _pids() if links else ():
        descriptors = f"{_PROC}/{pid}/fd"
        if any(read_link(f"{descriptors}/{name}") in links for name in list_directory(descriptors)):
            return Process(pid, read_file(f"{_PROC}/{pid}/comm").strip())
    return None


def _stat(pid: int) -> Stat | None:
    # The name is in parentheses and may itself hold any character.
    head, _, tail = read_file(f"{_PROC}/{pid}/stat").rpartition(")")
    if not head:
        return None
    fields = tail.split()
    seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    name = head.partition("(")[2]
    return Stat(name, fields[0], int(fields[1]), int(fields[2]), seconds, int(fields[17]))


def _pids() -> list[int]:
    return sorted(int(name) for name in list_directory(_PROC) if name.isdigit())


def first_variable(name: str) -> str | None:
    """The variable as this process was started with it, whatever has happened to it since."""
    pairs = (item.partition("=") for item in read_file(f"{_PROC}/self/environ").split("\0"))
    return next((value for key, _, value in pairs if key == name), None)
