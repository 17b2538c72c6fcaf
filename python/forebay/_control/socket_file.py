"""Makes the listening socket and its file."""

import errno
import os
import socket
import stat

from forebay._control.places import Place, make_private, remove_if_stale, server_places
from forebay._control.wire import address_of, connect, peer_of
from forebay._errors import ForebayError
from forebay._listeners import Listener, new_socket

_BACKLOG = 128


class NowhereSafe(Exception):
    """The message says what is wrong with each place."""


def open_in_private_place() -> Listener:
    problems = []
    for place in server_places():
        try:
            make_private(place.directory)
            for path in Place(place.directory).sockets():
                remove_if_stale(path)
            return _listen(place.new_path())
        except OSError as error:
            problems.append(f"{place.directory}: {error.strerror}")
    raise NowhereSafe("; ".join(problems))


def open_at(path: str) -> Listener:
    try:
        _clear(path)
        return _listen(path)
    except FileNotFoundError:
        problem = f"there is no directory {os.path.dirname(path)}; create it"
    except PermissionError:
        problem = "permission denied; choose a path that the server's user can write to"
    except OSError as error:
        problem = f"{error.strerror}; choose another path"
    raise ForebayError(f"cannot make the control socket {path}: {problem}")


def _listen(path: str) -> Listener:
    # Unlike a later chmod, this leaves no moment with a wider mode.
    umask = os.umask(0o177)
    try:
        with new_socket(socket.AF_UNIX) as listening, address_of(path) as address:
            listening.bind(address)
            listening.listen(_BACKLOG)
            return Listener(listening, path)
    finally:
        os.umask(umask)


def _clear(path: str) -> None:
    try:
        if not stat.S_ISSOCK(os.lstat(path).st_mode):
            raise OSError(errno.EEXIST, "the path exists and is not a socket")
        with connect(path) as connection:
            pid = peer_of(connection).pid
    except FileNotFoundError:
        return
    except ConnectionRefusedError:
        os.unlink(path)
        return
    except BlockingIOError:
        pid = 0
    raise ForebayError(
        f"the control socket {path} is in use{f' by pid {pid}' if pid else ''}; "
        "stop that server or choose another path"
    )
