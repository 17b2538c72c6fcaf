"""What both ends of a control connection share: its lines, addresses and credentials."""

import errno
import json
import os
import socket
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from forebay._channel import Message
from forebay._listeners import MAX_UNIX_PATH, new_socket
from forebay._native import LINUX_CALLS

MAX_COMMAND = 4 * 1024
MAX_GREETING = 128 * 1024
MAX_ANSWER = 8 * 1024 * 1024
LONGEST_PROFILE = 300
_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2


class Peer(NamedTuple):
    pid: int  # 0 if it is not known, as in a namespace that this process cannot see into.
    uid: int


def encode(message: Mapping[str, object]) -> bytes:
    return json.dumps(message).encode() + b"\n"


def decode(line: bytes | bytearray) -> Message | None:
    """Return None unless the line is a JSON object."""
    try:
        # Given bytes, `loads` may guess an encoding and import its codec.
        message = json.loads(line.decode())
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) else None


def peer_of(connection: socket.socket) -> Peer:
    # No way is common to both systems, and a check of who is calling is not to be switched off.
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return Peer(*struct.unpack_from("iI", credentials))
    _, uid = struct.unpack_from("II", connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, 128))
    # The pid is forgotten once the other end has hung up.
    with suppress(OSError):
        return Peer(connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID), uid)
    return Peer(0, uid)


@contextmanager
def address_of(path: str) -> Iterator[str]:
    """Yield a name for `path` that fits in a socket address."""
    if len(os.fsencode(path)) <= MAX_UNIX_PATH:
        yield path
        return
    if LINUX_CALLS and os.path.isdir("/proc/self/fd"):
        parent, name = os.path.split(path)
        directory = os.open(parent, os.O_PATH | os.O_DIRECTORY)
        try:
            short = f"/proc/self/fd/{directory}/{name}"
            if len(os.fsencode(short)) <= MAX_UNIX_PATH:
                yield short
                return
        finally:
            os.close(directory)
    raise OSError(errno.ENAMETOOLONG, f"a socket's path can have at most {MAX_UNIX_PATH} bytes")


def connect(path: str) -> socket.socket:
    """Never waits. A server whose backlog is full gives `BlockingIOError`."""
    with new_socket(socket.AF_UNIX) as connection, address_of(path) as address:
        connection.setblocking(False)
        connection.connect(address)
        return connection
