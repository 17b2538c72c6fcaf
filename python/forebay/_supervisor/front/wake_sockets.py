"""The sockets that carry `forebay.wake()`. The supervisor holds them, so they outlast a front."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from forebay._listeners import Listener, open_datagram_socket
from forebay._native import enlarge_buffers


class WakeSockets(NamedTuple):
    for_the_app: int
    for_the_front: list[int]
    named: Listener | None


@contextmanager
def wake_sockets(path: str | None) -> Iterator[WakeSockets]:
    with ExitStack() as stack:
        pair = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        sender, *receivers = map(stack.enter_context, pair)
        named = stack.enter_context(closing(open_datagram_socket(path))) if path else None
        if named:
            receivers.append(named.socket)
        for receiver in receivers:
            enlarge_buffers(receiver.fileno())
        yield WakeSockets(sender.fileno(), [receiver.fileno() for receiver in receivers], named)
