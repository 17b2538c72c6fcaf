"""Finds the source files that have changed, in steps small enough to stop between."""

import os
import stat
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

# Of files, and of directories. Those beyond it are not watched.
MAX_WATCHED = 100_000
_SKIPPED = frozenset({"__pycache__", "node_modules", "site-packages"})
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
# The coarsest file times. Until a file is this old, an edit may leave them as they were.
_TICK = 2.0
_MAX_CHECKED_BYTES = 1024 * 1024
_ABSENT = (FileNotFoundError, NotADirectoryError, PermissionError)


class _Version(NamedTuple):
    stamp: tuple[int, int, int, int]
    checksum: int | None  # Only while the file is young.


class SourceTree:
    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots
        self._named: set[str] = set()
        self._versions: dict[str, _Version] = {}
        # Until the first scan ends, a file is new only if it dates from after this.
        self._began: float | None = time.time()
        self._is_whole = True

    def __contains__(self, path: str) -> bool:
        return path in self._versions

    def add(self, paths: Iterable[str]) -> None:
        """Watch these files too, from how they are now."""
        for path in paths:
            if path not in self._named and len(self._named) < MAX_WATCHED:
                self._named.add(path)
                if path not in self._versions:
                    self.has_changed(path)

    def scan(self) -> Iterator[str | None]:
        """Go over everything once. Yield each changed path, and None for any other step."""
        self._is_whole = True
        unseen = set(self._versions)
        named = set(self._named)
        for path in named:
            yield path if self.has_changed(path) else None
        for found in self._walk():
            if found and found not in named:
                unseen.discard(found)
                yield found if self.has_changed(found) else None
            else:
                yield None
        for path in unseen - named:
            if self.has_changed(path):
                yield path
                continue
            # It is still there, but no longer part of the tree.
            if self._is_whole and path not in self._named:
                self._versions.pop(path, None)
            yield None
        self._began = None

    def has_changed(self, path: str) -> bool:
        """Since it was last looked at."""
        old = self._versions.get(path)
        try:
            found = os.stat(path)
        except _ABSENT:
            return self._versions.pop(path, None) is not None
        except (OSError, ValueError):
            return False
        if not stat.S_ISREG(found.st_mode) or (not old and len(self._versions) >= MAX_WATCHED):
            return False
        stamp = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        if old and old.stamp == stamp and old.checksum is None:
            return False
        is_young = abs(time.time() - found.st_mtime) < _TICK
        checksum = _checksum(path) if is_young or (old and old.stamp == stamp) else None
        self._versions[path] = _Version(stamp, checksum if is_young else None)
        if old is None:
            return self._began is None or found.st_ctime > self._began
        return old.stamp != stamp or checksum not in (None, old.checksum)

    def _walk(self) -> Iterator[str | None]:
        waiting = deque(self._roots)
        visited: set[tuple[int, int]] = set()
        while waiting:
            directory = waiting.popleft()
            try:
                found = os.stat(directory)
                if (found.st_dev, found.st_ino) not in visited:
                    visited.add((found.st_dev, found.st_ino))
                    yield from self._enter(directory, waiting, MAX_WATCHED - len(visited))
            except _ABSENT:
                pass
            except OSError:
                self._is_whole = False
            yield None

    def _enter(self, directory: str, waiting: deque[str], room: int) -> Iterator[str | None]:
        files: list[str] = []
        directories: list[str] = []
        with os.scandir(directory) as entries:
            for entry in entries:
                name = entry.name
                if name in _ENVIRONMENT_MARKS and directory not in self._roots:
                    return
                if name.startswith(".") or name in _SKIPPED:
                    pass
                elif _is_source(name) and len(files) < MAX_WATCHED:
                    files.append(entry.path)
                elif len(waiting) + len(directories) < room:
                    # A link that leads to itself is an error.
                    with suppress(OSError):
                        if entry.is_dir():
                            directories.append(entry.path)
                yield None
        # Sorted, so that a directory with two names always goes by the same one.
        waiting.extend(sorted(directories))
        yield from files


def _is_source(name: str) -> bool:
    """Other editors' temporary files are hidden, or do not end in .py."""
    is_temporary = name.startswith(("#", "flycheck_")) or name.endswith("_flymake.py")
    return name.endswith((".py", ".wsgi")) and not is_temporary


def _checksum(path: str) -> int | None:
    try:
        with open(path, "rb") as file:
            return zlib.crc32(file.read(_MAX_CHECKED_BYTES))
    except OSError:
        return None
