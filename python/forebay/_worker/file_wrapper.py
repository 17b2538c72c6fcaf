"""`wsgi.file_wrapper`."""

import io
import os
import stat
import time
from collections.abc import Iterator
from typing import IO

# A smaller file is quicker to read than to hand over.
_MIN_SIZE_TO_HAND_OVER = 64 * 1024
_JUST_NOW = 2.0
_STARTED_AT = time.time()


class FileWrapper(Iterator[bytes]):
    """Can seek, which lets Werkzeug serve a range without reading up to it."""

    def __init__(self, filelike: IO[bytes], blksize: int = 8192) -> None:
        self.filelike = filelike
        self.blksize = blksize

    def __next__(self) -> bytes:
        if block := self.filelike.read(self.blksize):
            return block
        raise StopIteration

    def close(self) -> None:
        if hasattr(self.filelike, "close"):
            self.filelike.close()

    def seekable(self) -> bool:
        return hasattr(self.filelike, "seekable") and self.filelike.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self.filelike.seek(offset, whence)

    def tell(self) -> int:
        return self.filelike.tell()

    def file_range(self) -> tuple[int, int, int] | None:
        """Return the descriptor, offset and size from which the front can send the rest."""
        # Go by `read`, not `fileno`: a GzipFile has a descriptor too, but of other bytes.
        reader = getattr(getattr(self.filelike, "read", None), "__self__", None)
        if not isinstance(reader, (io.FileIO, io.BufferedReader)):
            return None
        if not _reads_bytes_as_stored(reader):
            return None
        try:
            # The front reads after `close`, which may empty a scratch file or lend it out again.
            if reader.writable():
                return None
            status, offset = os.fstat(reader.fileno()), reader.tell()
        except (OSError, ValueError):
            return None
        size = status.st_size - offset
        is_worth_it = stat.S_ISREG(status.st_mode) and size >= _MIN_SIZE_TO_HAND_OVER
        # What was written for this request may be written over for the next.
        is_fresh = status.st_mtime > max(_STARTED_AT, time.time() - _JUST_NOW)
        return (reader.fileno(), offset, size) if is_worth_it and not is_fresh else None


def _reads_bytes_as_stored(reader: io.IOBase) -> bool:
    is_buffer = type(reader) is io.BufferedReader
    return type(getattr(reader, "raw", None) if is_buffer else reader) is io.FileIO
