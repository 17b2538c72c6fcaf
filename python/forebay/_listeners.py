"""Opens the listening sockets, and says why when one cannot be opened."""

import errno
import os
import socket
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple

from forebay import _procfs
from forebay._errors import ForebayError, SettingsError
from forebay._settings.address import InheritedAddress, TcpAddress, UnixAddress, parse_bind

# The kernel lowers this to its own limit.
_BACKLOG = 65535
# The smaller of Linux's limit and macOS's.
MAX_UNIX_PATH = 103
# As in gunicorn and uvicorn: the proxy in front usually runs as another user.
_SOCKET_MODE = 0o666
# A bit that means nothing else on a socket.
_OFFERED = stat.S_IXUSR
_NO_SUCH_ADDRESS = (errno.EAFNOSUPPORT, errno.EPROTONOSUPPORT, errno.EADDRNOTAVAIL)


class Listener:
    """A listening, non-blocking, close-on-exec socket."""

    def __init__(self, listening: socket.socket, path: str | None = None) -> None:
        """`path` is that of a socket file which this process has made, and is to remove."""
        listening.setblocking(False)
        listening.set_inheritable(False)
        self.socket = listening
        self.scheme = "http"
        self.path = path
        self._name = f"unix:{path}" if path else _name(listening)
        self._created = (path, os.lstat(path)) if path else None
        self._creator = os.getpid()

    @property
    def url(self) -> str:
        is_bare = self.scheme == "http" and self._name.startswith("unix:")
        return self._name if is_bare else f"{self.scheme}://{self._name}"

    @property
    def is_loopback(self) -> bool:
        return self._name.startswith(("127.", "[::1]", "[::ffff:127."))

    def offer_path(self) -> None:
        """Let a new server take the socket's path, and go on using it until one does."""
        with suppress(OSError):
            if path := self._own_path():
                os.chmod(path, _SOCKET_MODE | _OFFERED)

    def close(self) -> None:
        # Before closing: while the socket is open, no other file can reuse its file's inode.
        with suppress(OSError):
            if path := self._own_path():
                os.unlink(path)
        self._created = None
        self.socket.close()

    def _own_path(self) -> str | None:
        if self._created is None or self._creator != os.getpid():
            return None
        path, identity = self._created
        return path if os.path.samestat(os.lstat(path), identity) else None


class Access(NamedTuple):
    """Who may use a Unix socket. An id of -1 is left as it is."""

    mode: int = _SOCKET_MODE
    uid: int = -1
    gid: int = -1


def open_listeners(binds: Sequence[str], access: Access | None = None) -> list[Listener]:
    """Open all the addresses or none. A name gives one listener for each of its addresses."""
    parsed = [parse_bind(bind) for bind in binds]
    addresses = [bind.address for bind in parsed]
    ipv4_ports = {
        address.port
        for address in addresses
        if isinstance(address, TcpAddress) and address.port and ":" not in address.host
    }
    with ExitStack() as on_failure:
        # First, or a socket opened here could take a missing descriptor's number.
        inherited = {
            address: on_failure.enter_context(closing(_adopt(address)))
            for address in dict.fromkeys(addresses)
            if isinstance(address, InheritedAddress)
        }
        listeners = []
        for address, scheme in parsed:
            if isinstance(address, InheritedAddress):
                opened: Iterable[Listener] = [inherited[address]]
            elif isinstance(address, UnixAddress):
                opened = [_open_unix(address, access or Access())]
            else:
                # `[::]` takes IPv4 too, unless another address is there to do so.
                dual_stack = not address.host or address.port not in ipv4_ports
                opened = _open_tcp(address, dual_stack)
            for listener in opened:
                on_failure.callback(listener.close)
                listener.scheme = scheme or "http"
                listeners.append(listener)
        on_failure.pop_all()
    return listeners


def open_datagram_socket(path: str) -> Listener:
    return _open_unix(UnixAddress(path), Access(), socket.SOCK_DGRAM)


def _name(listening: socket.socket) -> str:
    name = listening.getsockname()
    if listening.family == socket.AF_UNIX:
        return "unix:" + os.fsdecode(name).replace("\0", "@")
    return str(TcpAddress(*name[:2]))


@contextmanager
def new_socket(family: int, kind: int = socket.SOCK_STREAM) -> Iterator[socket.socket]:
    """Yield a socket that is closed only if the block fails."""
    created = socket.socket(family, kind)
    try:
        yield created
    except BaseException:
        created.close()
        raise


def _in_use(address: object, owner: _procfs.Process | None) -> ForebayError:
    by = f" by pid {owner.pid} ({owner.name})" if owner else ""
    return ForebayError(f"{address} is in use{by}; stop that server or choose another address")


def _open_tcp(address: TcpAddress, dual_stack: bool) -> Iterator[Listener]:
    port = address.port
    opened = False
    for family, (host, _, *scope) in _resolve(address):
        try:
            listening = _listen_tcp(family, (host, port, *scope), dual_stack)
        except OSError as error:
            # `localhost` often names ::1 in a container that has no IPv6.
            if error.errno in _NO_SUCH_ADDRESS:
                continue
            raise _tcp_error(address, family, host, error) from None
        port = listening.getsockname()[1]
        opened = True
        yield Listener(listening)
        if not address.host:
            break
    if not opened:
        raise ForebayError(
            f"cannot listen on {address}: this machine has no such address; "
            f"use one of its own, or :{address.port} for all of them"
        )


def _resolve(address: TcpAddress) -> list[tuple[int, tuple[Any, ...]]]:
    if not address.host:
        return [(socket.AF_INET6, ("::", 0)), (socket.AF_INET, ("0.0.0.0", 0))]
    try:
        # Bytes spare the import of the IDNA codec.
        host = address.host.encode("ascii" if address.host.isascii() else "idna")
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ForebayError(
            f"cannot listen on {address}: unknown host {address.host!r}; "
            f"check the name, or use :{address.port} for all addresses"
        ) from None
    # IPv4 first, so that the first URL is the one that every client can reach.
    return sorted({(family, name) for family, _, _, _, name in found})


def _listen_tcp(family: int, name: tuple[Any, ...], dual_stack: bool) -> socket.socket:
    with new_socket(family) as listening:
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        if family == socket.AF_INET6:
            listening.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, not dual_stack)
        listening.bind(name)
        listening.listen(_BACKLOG)
        return listening


def _tcp_error(address: TcpAddress, family: int, host: str, error: OSError) -> ForebayError:
    if error.errno == errno.EADDRINUSE:
        wanted = socket.inet_pton(family, host.partition("%")[0])
        # An address of all zeros overlaps every other.
        inodes = [
            inode
            for held, inode in _procfs.tcp_listeners(address.port)
            if held == wanted or not any(held) or not any(wanted)
        ]
        owner = _procfs.socket_owner(inodes)
        if owner and owner.pid == os.getpid():
            return ForebayError(f"{address} is in use by this process; remove the overlapping bind")
        return _in_use(address, owner)
    if error.errno == errno.EACCES and address.port < 1024:
        return ForebayError(
            f"cannot listen on {address}: permission denied; "
            "use a port from 1024 up, or grant CAP_NET_BIND_SERVICE"
        )
    return ForebayError(f"cannot listen on {address}: {error.strerror}")


def _open_unix(address: UnixAddress, access: Access, kind: int = socket.SOCK_STREAM) -> Listener:
    path = os.path.abspath(address.path)
    name = _short_name(path)
    try:
        _remove_stale_socket(address, name)
        with new_socket(socket.AF_UNIX, kind) as listening:
            listening.bind(name)
            # Nobody can connect until it listens.
            os.chmod(name, access.mode)
            _change_owner(address, name, access)
            if kind == socket.SOCK_STREAM:
                listening.listen(_BACKLOG)
            return Listener(listening, path)
    except FileNotFoundError:
        problem = f"there is no directory {os.path.dirname(path)}; create it"
    except PermissionError:
        problem = "permission denied; choose a path that this user can write to"
    except OSError as error:
        problem = error.strerror or str(error)
    raise ForebayError(f"cannot listen on {address}: {problem}")


def _change_owner(address: UnixAddress, name: str, access: Access) -> None:
    try:
        if (access.uid, access.gid) != (-1, -1):
            os.chown(name, access.uid, access.gid, follow_symlinks=False)
    except OSError as error:
        os.unlink(name)
        raise ForebayError(
            f"cannot change the owner of {address}: {error.strerror}; "
            "start forebay as root, or leave out --socket-owner, --user and --group"
        ) from None


def _short_name(path: str) -> str:
    """Return a name for `path` that fits in a socket address."""
    name = path if len(os.fsencode(path)) <= MAX_UNIX_PATH else os.path.relpath(path)
    if len(os.fsencode(name)) <= MAX_UNIX_PATH:
        return name
    raise SettingsError(
        f"cannot listen on unix:{path}: the path is too long; use at most {MAX_UNIX_PATH} bytes"
    )


def _remove_stale_socket(address: UnixAddress, name: str) -> None:
    try:
        mode = os.lstat(name).st_mode
    except FileNotFoundError:
        return
    if not stat.S_ISSOCK(mode):
        raise ForebayError(
            f"cannot listen on {address}: the path exists and is not a socket; "
            "remove it or choose another"
        )
    with socket.socket(socket.AF_UNIX) as probe:
        # A live server with a full backlog would block the probe.
        probe.setblocking(False)
        result = probe.connect_ex(name)
    is_offered = result == errno.EPROTOTYPE and stat.S_IMODE(mode) == _SOCKET_MODE | _OFFERED
    if result == errno.ECONNREFUSED or is_offered:
        os.unlink(name)
    elif result in (0, errno.EAGAIN, errno.EPROTOTYPE):
        raise _in_use(address, _procfs.socket_owner(_procfs.unix_socket_inodes(name)))
    elif result != errno.ENOENT:
        raise OSError(result, os.strerror(result))


def _adopt(address: InheritedAddress) -> Listener:
    try:
        inherited = socket.socket(fileno=address.descriptor)
    except OSError as error:
        problem = "is not open" if error.errno == errno.EBADF else "is not a socket"
    else:
        if inherited.type == socket.SOCK_STREAM and _is_listening(inherited):
            return Listener(inherited)
        problem = "is not a listening stream socket"
        inherited.detach()
    raise ForebayError(
        f"{address} {problem}; pass a listening socket as descriptor {address.descriptor}"
    )


def _is_listening(inherited: socket.socket) -> bool:
    try:
        return bool(inherited.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
    except OSError:
        # macOS cannot say.
        return True
