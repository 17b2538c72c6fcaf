"""The file for `--pid`.

Its server holds a lock on it. That tells a live file from a stale one, which the number in it
cannot: pids are reused, and in a container every start gets the same one.
"""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from forebay._errors import ForebayError

_TO_LOCK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_ATTEMPTS = 10


@contextmanager
def pid_file(path: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if path is not None:
            _create(path, stack)
        yield


def _create(path: str, at_exit: ExitStack) -> None:
    draft = os.path.join(os.path.dirname(path), f".forebay-{os.urandom(6).hex()}.pid")
    try:
        with open(draft, "xb") as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(b"%d\n" % os.getpid())
        # Read-only, so that `--user` is not left with a way to write to root's file.
        held = os.open(draft, _TO_LOCK)
        at_exit.callback(os.close, held)
        _lock(held)
        if not any(_publish(draft, path) for _ in range(_ATTEMPTS)):
            raise OSError(errno.EBUSY, "something else keeps replacing it")
        at_exit.callback(_remove, path, held)
        return
    except FileNotFoundError:
        problem = f"there is no directory {os.path.dirname(path)}; create it"
    except PermissionError:
        problem = "permission denied; choose a directory that this user can write to"
    except OSError as error:
        problem = f"{error.strerror}; choose another path"
    finally:
        with suppress(OSError):
            os.unlink(draft)
    raise ForebayError(f"cannot write the pid file {path}: {problem}")


def _publish(draft: str, path: str) -> bool:
    """Return False if another server has changed the file in the meantime."""
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            raise OSError(errno.EEXIST, "the path exists and is not a regular file")
        old = os.open(path, _TO_LOCK)
    except FileNotFoundError:
        return _publish_first(draft, path)
    except PermissionError:
        # Not a forebay's, which anyone can read.
        os.replace(draft, path)
        return True
    try:
        if not _lock(old):
            pid = os.read(old, 32).strip()
            raise ForebayError(
                f"the pid file {path} is in use{f' by pid {int(pid)}' if pid.isdigit() else ''}; "
                "stop that server or choose another file"
            )
        if is_current := _is_at(path, old):
            os.replace(draft, path)
        return is_current
    finally:
        os.close(old)


def _publish_first(draft: str, path: str) -> bool:
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    except OSError:
        # Not every file system has hard links.
        os.replace(draft, path)
    return True


def _lock(descriptor: int) -> bool:
    """Return False if another holds the lock. A file system without locks blocks nothing."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _is_at(path: str, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.lstat(path), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def _remove(path: str, held: int) -> None:
    with suppress(OSError):
        if _is_at(path, held) and os.pread(held, 32, 0) == b"%d\n" % os.getpid():
            os.unlink(path)
