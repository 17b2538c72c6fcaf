"""Lines of JSON, some with descriptors, between two of the server's processes."""

import errno
import json
import os
import select
import socket
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from forebay._native import LINUX_CALLS, enlarge_buffers
from forebay._unpatched import Socket, close, sleep

Message = dict[str, Any]

# The front takes lines of up to 1 MB, and JSON may spend 12 bytes on a character.
_MAX_LOG_TEXT = 64 * 1024
_READ_SIZE = 64 * 1024
_FULL_PAUSE = 0.01
_DESCRIPTOR_SPACE = socket.CMSG_SPACE(4 * array("i").itemsize)
if LINUX_CALLS:
    _CLOSE_ON_EXEC: int = socket.MSG_CMSG_CLOEXEC
else:
    _CLOSE_ON_EXEC = 0


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = Socket(fileno=descriptor)
        self._socket.setblocking(True)
        os.set_inheritable(descriptor, False)
        enlarge_buffers(descriptor)
        self._unread = b""
        self._descriptors: deque[int] = deque()
        self.has_ended = False

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()
        self._unread, self.has_ended = b"", True

    def send(self, kind: str, descriptors: Sequence[int] = (), **fields: object) -> bool:
        """Return False if the other end has gone."""
        line = json.dumps({"type": kind, **fields}).encode() + b"\n"
        try:
            sent = self._begin_sending(line, descriptors)
            if sent < len(line):
                self._socket.sendall(line[sent:])
        except OSError:
            return False
        return True

    def send_log(self, level: str, text: str) -> bool:
        return self.send("log", level=level, text=fit_for_the_front(text))

    def has_room(self) -> bool:
        poll = select.poll()
        poll.register(self, select.POLLOUT)
        return bool(poll.poll(0))

    def receive(self, wait: Callable[[int], None] | None = None) -> Message | None:
        """Wait for a message, in `wait` if given. None means that the other end has closed."""
        while (message := self._next_message()) is None and not self.has_ended:
            if wait is None:
                self._read(0)
            elif not self._read(socket.MSG_DONTWAIT):
                wait(self.fileno())
        return message

    def received(self) -> Iterator[Message]:
        """Yield the messages that have come, without waiting."""
        while True:
            if (message := self._next_message()) is not None:
                yield message
            elif self.has_ended or not self._read(socket.MSG_DONTWAIT):
                return

    def take_descriptors(self, count: int) -> list[int]:
        """Return those that came with the message just received."""
        if len(self._descriptors) < count:
            # The kernel dropped those that did not fit. The rest must not pass for the next's.
            while self._descriptors:
                close(self._descriptors.popleft())
            raise OSError(errno.EMFILE, "out of descriptors; raise the limit with ulimit -n")
        return [self._descriptors.popleft() for _ in range(count)]

    def _begin_sending(self, line: bytes, descriptors: Sequence[int]) -> int:
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", descriptors))]
        while True:
            try:
                return self._socket.sendmsg([line], rights if descriptors else [])
            except OSError as error:
                # When the socket is full, macOS refuses descriptors instead of waiting.
                if error.errno != errno.EMSGSIZE:
                    raise
                sleep(_FULL_PAUSE)

    def _next_message(self) -> Message | None:
        line, is_whole, rest = self._unread.partition(b"\n")
        if not is_whole:
            return None
        self._unread = rest
        message: Message = json.loads(line)
        return message

    def _read(self, flags: int) -> bool:
        try:
            data, extras, _, _ = self._socket.recvmsg(
                _READ_SIZE, _DESCRIPTOR_SPACE, flags | _CLOSE_ON_EXEC
            )
        except BlockingIOError:
            return False
        except OSError as error:
            # One of the app's signal handlers has raised it, as for a timeout.
            if error.errno is None:
                raise
            # macOS has dropped descriptors that did not fit, and kept the bytes for the next read.
            if error.errno == errno.EMSGSIZE:
                return True
            data, extras = b"", []
        for _, _, packed in extras:
            for descriptor in array("i", packed):
                os.set_inheritable(descriptor, False)
                self._descriptors.append(descriptor)
        self._unread += data
        self.has_ended = not data
        return True


class InFlight:
    """Keeps sockets open that have been sent, until the other end is known to have them.

    macOS takes one that no process has open for garbage, whenever any Unix socket on the machine
    closes, and it then reads as closed. Linux needs none of this.
    """

    def __init__(self, sockets: Sequence[int] = ()) -> None:
        self._copies = [] if LINUX_CALLS else [*map(os.dup, sockets)]

    def release(self) -> None:
        while self._copies:
            close(self._copies.pop())


def fit_for_the_front(text: str, most: int = _MAX_LOG_TEXT) -> str:
    """The front refuses a long line, and a lone surrogate."""
    if len(text) > most:
        text = f"{text[: most // 2]}\n[cut]\n{text[-most // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
