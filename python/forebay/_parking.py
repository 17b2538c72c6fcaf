"""The bodies of `forebay.park()` and `forebay.wake()`."""

# The plain type, which an app that patches `socket` leaves alone.
import _socket
import errno
import os
import re
import time
from contextlib import closing

SOCKET_VARIABLE = "FOREBAY_WAKE_SOCKET"
_MAX_PATH = 2048
_SHORTEST, _LONGEST = 0.001, 86400
# The front takes a wake at once unless it is stopped, or hundreds come in the same instant.
_PATIENCE = 0.1
_RETRY_PAUSE = 0.001

_own_socket: _socket.socket | None = None


def use_own_socket(descriptor: int) -> None:
    """In a process of the server, which reaches the front without `--wake-socket`."""
    global _own_socket
    os.set_inheritable(descriptor, False)
    _own_socket = _socket.socket(fileno=descriptor)


def park_header(path: str, every: float, timeout: float) -> dict[str, str]:
    every_text, timeout_text = _seconds("every", every), _seconds("timeout", timeout)
    return {"Forebay-Park": f"{_encode(path)}; every={every_text}; timeout={timeout_text}"}


def send_wake(path: str) -> bool:
    message = _encode(path).encode()
    try:
        if _own_socket:
            return _send(_own_socket, message, None)
        if address := os.environ.get(SOCKET_VARIABLE):
            with closing(_socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)) as sender:
                return _send(sender, message, address)
    except OSError:
        pass
    return False


def _send(sender: _socket.socket, message: bytes, address: str | None) -> bool:
    # With `socket.setdefaulttimeout`, Python would wait by itself.
    sender.setblocking(False)
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        try:
            sender.sendto(message, address) if address else sender.send(message)
        except OSError as error:
            # The second is how macOS says that the front's queue is full.
            if error.errno not in (errno.EAGAIN, errno.ENOBUFS):
                raise
            time.sleep(_RETRY_PAUSE)
        else:
            return True
    return False


def _encode(path: str) -> str:
    """The front makes the same checks, but here a mistake gets a traceback."""
    # Every process of the server imports this module, and most never park.
    from urllib.parse import quote, unquote

    if not isinstance(path, str):
        raise ValueError(f"path must be a string, not {type(path).__name__}")
    encoded = quote(path, safe="/?%!$&'()*+,:=@[]")
    decoded = unquote(encoded.partition("?")[0]).replace("\\", "/")
    if not path.startswith("/"):
        raise ValueError(f"path must be local and start with a slash, unlike {path[:80]!r}")
    if re.search(r"//|/\.\.(/|;|$)|[\x00-\x1f\x7f-\x9f]", decoded):
        raise ValueError(f"path cannot have .., // or a control character, as {path[:80]!r} has")
    if len(encoded) > _MAX_PATH:
        raise ValueError(f"path cannot be over {_MAX_PATH} bytes long, once encoded")
    return encoded


def _seconds(name: str, value: float) -> str:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or not _SHORTEST <= value <= _LONGEST:
        raise ValueError(f"{name} must be from {_SHORTEST} to {_LONGEST} seconds, not {value!r}")
    return f"{value:.3f}".rstrip("0").rstrip(".")
