"""The log's files, and the pipes that take what the app prints. They outlast any one front."""

import fcntl
import os
import select
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from forebay import _native
from forebay._app.log_events import unmarked
from forebay._channel import fit_for_the_front
from forebay._errors import ForebayError, SettingsError
from forebay._settings import Settings

# Without O_NONBLOCK, opening a FIFO that nobody reads would never return.
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY
_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}
# It holds what is printed while the front is busy or being restarted.
_PIPE_SIZE = 1 << 20
_LAST_OUTPUT_PATIENCE = 0.5


class LogOutlets:
    def __init__(self, settings: Settings) -> None:
        # By the name of their option.
        self.files: dict[str, int] = {}
        self.paths: dict[str, str] = {}
        # The pipes' ends, by where their text goes.
        self.from_app: dict[str, int] = {}
        self._for_app: dict[str, int] = {}
        self.on_pipe: Callable[[str, int], object] = lambda *_: None
        self._pipes = ExitStack()
        self._format = settings.log_format

    def check(self, settings: Settings) -> None:
        """That `use` will be able to open their files."""
        for option, path in _paths(settings).items():
            if path != self.paths.get(option):
                try:
                    os.close(_open(option, path))
                except ForebayError as error:
                    raise SettingsError(f"{settings.sources[option]}: {error}") from None

    def use(self, settings: Settings, on_change: Callable[[str], None] = lambda _: None) -> None:
        """The callback gets each option whose file has changed."""
        paths, self._format = _paths(settings), settings.log_format
        for option in paths | self.paths:
            if (path := paths.get(option)) != self.paths.get(option):
                self._replace(option, path)
                on_change(option)

    def reopen(self, option: str) -> None:
        self._replace(option, self.paths[option])

    def close_pipes(self) -> None:
        self._pipes.close()

    def for_app(self, settings: Settings) -> dict[int, int]:
        """Pipes, by the number of the stream that they replace.

        Call it as the app's user, who must own a pipe to open it as `/dev/stderr`.
        """
        groups = _streams_to_capture(settings)
        for outlet in groups.keys() - self.from_app.keys():
            reader, writer = os.pipe()
            self._pipes.callback(os.close, reader)
            self._pipes.callback(os.close, writer)
            if _native.LINUX_CALLS:
                with suppress(OSError):
                    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
            self.from_app[outlet], self._for_app[outlet] = reader, writer
            self._pipes.callback(self._write_last_output, outlet)
            self.on_pipe(outlet, reader)
        return {it: self._for_app[outlet] for outlet, streams in groups.items() for it in streams}

    def write_without_front(self, level: str, text: str) -> None:
        """The line is lost if it would have to wait."""
        descriptor = self.files.get("log-file", 2)
        with suppress(OSError):
            if _is_writable(descriptor):
                os.write(descriptor, _native.log_line(self._format, level, fit_for_the_front(text)))

    def _replace(self, option: str, path: str | None) -> None:
        """If it fails, the one that was open stays."""
        old = self.files.get(option)
        if path:
            self.files[option], self.paths[option] = _open(option, path), path
        else:
            del self.files[option], self.paths[option]
        if old is not None:
            os.close(old)

    def _write_last_output(self, outlet: str) -> None:
        """The template's `atexit` functions run after the front has gone."""
        os.set_blocking(self.from_app[outlet], False)
        with suppress(OSError):
            output = os.read(self.from_app[outlet], _PIPE_SIZE)
            if outlet != "log":
                _write_while_read(_STREAMS[f"/dev/{outlet}"], output)
            elif text := output.decode(errors="replace").strip():
                self.write_without_front("app", unmarked(text))


def _paths(settings: Settings) -> dict[str, str]:
    access_path = settings.access_log_file if settings.access_log else None
    paths = {"log-file": settings.log_file, "access-log-file": access_path}
    return {option: path for option, path in paths.items() if path}


def _open(option: str, path: str) -> int:
    try:
        # A socket, as systemd makes them, cannot be opened by such a name.
        return os.dup(_STREAMS[path]) if path in _STREAMS else os.open(path, _APPEND, 0o640)
    except OSError as error:
        raise ForebayError(f"cannot open --{option} {path}: {error.strerror}") from None


def _streams_to_capture(settings: Settings) -> dict[str, tuple[int, ...]]:
    if settings.logs_events:
        return {"log": (1, 2)}
    # One pipe keeps the two in order.
    is_shared = os.path.sameopenfile(1, 2)
    groups = {"stderr": (1, 2)} if is_shared else {"stdout": (1,), "stderr": (2,)}
    return {outlet: streams for outlet, streams in groups.items() if _can_stall(streams[0])}


def _can_stall(stream: int) -> bool:
    mode = os.fstat(stream).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _is_writable(descriptor: int, patience: float = 0) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLOUT)
    return bool(poll.poll(1000 * max(patience, 0)))


def _write_while_read(stream: int, data: bytes) -> None:
    deadline, rest = time.monotonic() + _LAST_OUTPUT_PATIENCE, memoryview(data)
    while rest and _is_writable(stream, deadline - time.monotonic()):
        # Room for any more than this is not promised.
        rest = rest[os.write(stream, rest[: select.PIPE_BUF]) :]


@contextmanager
def log_outlets(settings: Settings) -> Iterator[LogOutlets]:
    outlets = LogOutlets(settings)
    try:
        outlets.use(settings)
        yield outlets
    except ForebayError as error:
        # The caller prints it too, but nobody may be keeping stderr.
        if "log-file" in outlets.files and outlets.paths["log-file"] not in _STREAMS:
            outlets.write_without_front("error", str(error))
        raise
    finally:
        for file in outlets.files.values():
            os.close(file)
