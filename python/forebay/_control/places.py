"""Where control sockets are kept, and what they are called."""

import errno
import os
import re
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from forebay import _procfs
from forebay._control.wire import connect
from forebay._lenient import list_directory

_LOGIN_DIRECTORIES = "/run/user"
_NAME = re.compile(r"([0-9]{1,9})-[0-9a-f]{6}(-[0-9a-f]{8})?\.sock")
# A socket refuses connections between its server's `bind` and `listen`.
_TIME_TO_LISTEN = 5.0


class Place(NamedTuple):
    directory: str
    # Ends the names of the sockets that belong with this environment. Empty matches all.
    tag: str = ""

    def new_path(self) -> str:
        # Containers that share the directory may also share a pid.
        name = f"{os.getpid()}-{os.urandom(3).hex()}{self.tag}.sock"
        return os.path.join(self.directory, name)

    def sockets(self) -> list[str]:
        return [
            os.path.join(self.directory, name)
            for name in list_directory(self.directory)
            if _NAME.fullmatch(name) and name.endswith(f"{self.tag}.sock")
        ]


def server_places() -> list[Place]:
    """Best first."""
    shared = Place(os.path.join(_temporary_directory(), f"forebay-{os.geteuid()}"), _tag())
    runtime = _runtime_directory()
    return [Place(os.path.join(runtime, "forebay")), shared] if runtime else [shared]


def make_private(directory: str) -> None:
    """Raises `OSError` if someone else could get at what is put in it."""
    parent = os.stat(os.path.dirname(directory))
    # In a user namespace, a shared /tmp belongs to nobody.
    if parent.st_uid not in (0, os.geteuid()) and not parent.st_mode & stat.S_ISVTX:
        raise OSError(errno.EPERM, "it is in another user's directory")
    with suppress(FileExistsError):
        os.mkdir(directory, 0o700)
    found = os.lstat(directory)
    if not stat.S_ISDIR(found.st_mode):
        raise OSError(errno.ENOTDIR, "it is a symlink or a file")
    if found.st_uid != os.geteuid():
        raise OSError(errno.EPERM, "it belongs to another user")
    if stat.S_IMODE(found.st_mode) != 0o700:
        os.chmod(directory, 0o700)


def client_places() -> Iterator[tuple[Place, int]]:
    """Yield each place that may hold a server for this user to control, with its owner."""
    temporary, tag = _temporary_directory(), _tag()
    users = [str(os.geteuid())]
    if is_root := os.geteuid() == 0:
        names = [*list_directory(_LOGIN_DIRECTORIES), *list_directory(temporary)]
        users += filter(str.isdigit, (name.removeprefix("forebay-") for name in names))
    places = [Place(os.path.join(temporary, f"forebay-{user}"), tag) for user in users]
    # A service has no runtime directory and a login shell has one, so each looks in both.
    runtimes = [_runtime_directory()] if tag else [f"{_LOGIN_DIRECTORIES}/{user}" for user in users]
    places += [Place(os.path.join(runtime, "forebay")) for runtime in runtimes]
    for place in dict.fromkeys(places):
        try:
            found = os.lstat(place.directory)
        except OSError:
            continue
        if stat.S_ISDIR(found.st_mode) and (is_root or found.st_uid == os.geteuid()):
            yield place, found.st_uid


def pid_in_name(path: str) -> int:
    match = _NAME.fullmatch(os.path.basename(path))
    return int(match[1]) if match else 0


def remove_if_stale(path: str) -> None:
    with suppress(OSError):
        try:
            connect(path).close()
        except ConnectionRefusedError:
            is_old = abs(time.time() - os.lstat(path).st_mtime) > _TIME_TO_LISTEN
            if is_old or not _procfs.is_running(pid_in_name(path)):
                os.unlink(path)


def _runtime_directory() -> str:
    directory = os.environ.get("XDG_RUNTIME_DIR", "")
    return os.path.normpath(directory) if os.path.isabs(directory) else ""


def _temporary_directory() -> str:
    directory = os.environ.get("TMPDIR", "")
    return directory if os.path.isabs(directory) else "/tmp"


def _tag() -> str:
    """Keeps a set-up with its own runtime directory apart, even when it cannot use that one."""
    runtime = _runtime_directory()
    if not runtime or os.path.dirname(runtime) == _LOGIN_DIRECTORIES:
        return ""
    return f"-{zlib.crc32(os.fsencode(runtime)):08x}"
