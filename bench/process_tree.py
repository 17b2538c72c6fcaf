"""What a process and its descendants use, from Linux's /proc."""

import os
import re
import time
from contextlib import suppress

from forebay._lenient import list_directory, read_file
from forebay._procfs import family, processes, proportional_memory

_IDLE_WINDOW_SECONDS = 0.2
_IDLE_CORES = 0.1
_MOST_WINDOWS = 100


def cpu_seconds(root: int) -> float:
    return sum(stat.cpu_seconds for stat in family(root).values())


def pss_kb(root: int) -> int:
    return sum(map(proportional_memory, family(root))) // 1024


def pids(root: int) -> list[int]:
    return sorted(family(root))


def named(root: int, name: str) -> list[int]:
    return sorted(pid for pid, stat in family(root).items() if stat.name == name)


def in_session(leader: int) -> list[int]:
    members = []
    for pid in processes():
        with suppress(ProcessLookupError):
            if os.getsid(pid) == leader:
                members.append(pid)
    return members


def thread_states(pid: int) -> list[str]:
    """The letters that `ps` shows, such as T for stopped."""
    stats = (
        read_file(f"/proc/{pid}/task/{task}/stat") for task in list_directory(f"/proc/{pid}/task")
    )
    return [stat.rpartition(")")[2].split()[0] for stat in stats if stat]


def descriptors(pid: int) -> int:
    return len(list_directory(f"/proc/{pid}/fd"))


def allocated_kb(pid: int) -> int:
    """PSS without mapped files, whose share changes as unrelated processes come and go."""
    rollup = read_file(f"/proc/{pid}/smaps_rollup")
    return sum(map(int, re.findall(r"^Pss_(?:Anon|Shmem):\s+(\d+) kB", rollup, re.MULTILINE)))


def wait_until_idle(root: int) -> None:
    """Wait until the processes use next to no CPU, but for no more than 20 s."""
    after = cpu_seconds(root)
    for _ in range(_MOST_WINDOWS):
        time.sleep(_IDLE_WINDOW_SECONDS)
        before, after = after, cpu_seconds(root)
        if after - before < _IDLE_CORES * _IDLE_WINDOW_SECONDS:
            return
