"""`wsgi.errors`."""

import io
from collections.abc import Callable

from forebay._unpatched import RLock

_MAX_PARTIAL_LINE = 16 * 1024


class ErrorStream(io.TextIOBase):
    """Passes whole lines to the server's log, so that a blocked stderr holds no thread."""

    encoding = "utf-8"
    is_wsgi_errors = True

    def __init__(self, log: Callable[[str], None]) -> None:
        self._log = log
        self._partial_line = ""
        self._lock = RLock()

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        with self._lock:
            lines, _, self._partial_line = (self._partial_line + text).rpartition("\n")
        if lines:
            self._log(lines)
        if len(self._partial_line) > _MAX_PARTIAL_LINE:
            self.flush()
        return len(text)

    def flush(self) -> None:
        with self._lock:
            text, self._partial_line = self._partial_line, ""
        if text:
            self._log(text)

    def close(self) -> None:
        """Every request shares the stream, so none may close it."""
        self.flush()
