"""Runs the command of `--against`, and ends all that it started once stdin is closed.

It is a process of its own, so that it can adopt a server that daemonizes, and so that nothing is
left even if `forebay capacity` is killed.
"""

import os
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from forebay import _prctl, _procfs

TIME_TO_STOP = 2.0


def end_processes(leader: int, find: Callable[[], set[int]], reap: Callable[[], object]) -> None:
    """End a process group and those that `find` gives: first by asking, then by force."""
    members: set[int] = set()
    for number in (signal.SIGTERM, signal.SIGKILL):
        processes = _procfs.processes()
        members |= find() | {pid for pid, it in processes.items() if it.group == leader}
        # With no table of processes, only the group can be found.
        for pid in members if processes else [-leader]:
            with suppress(OSError):
                os.kill(pid, number)
        deadline = time.monotonic() + TIME_TO_STOP
        while members and time.monotonic() < deadline:
            time.sleep(0.01)
            reap()
            members = set(filter(_procfs.is_running, members))


class _Keeper:
    def __init__(self, command: str) -> None:
        _prctl.turn_on(_prctl.CHILD_SUBREAPER)
        self._status = 0
        self._shell = os.posix_spawn(
            "/bin/sh",
            ["sh", "-c", command],
            os.environ,
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
            setpgroup=0,
            setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
        )

    def run(self) -> int:
        """Return the command's status, as a shell would give it."""
        while self._reap() and not self._status and not select.select([0], [], [], 0.05)[0]:
            pass
        status, own = self._status, os.getpid()
        end_processes(self._shell, lambda: _procfs.family(own).keys() - {own}, self._reap)
        return status if status >= 0 else 128 - status

    def _reap(self) -> bool:
        """Return whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._shell:
                    self._status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True


if __name__ == "__main__":
    sys.exit(_Keeper(sys.argv[1]).run())
