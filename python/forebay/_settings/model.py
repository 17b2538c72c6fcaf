"""The checked settings."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Interface = Literal["wsgi", "asgi"]

DEFAULT_WORKERS = 1
DEFAULT_THREADS = 32


# Not a dataclass: importing `dataclasses` takes a noticeable share of the start-up time.
class Settings(NamedTuple):
    """Durations are seconds, sizes are bytes, paths are absolute, and None means not given."""

    app: str
    bind: tuple[str, ...]
    interface: Interface | None
    factory: bool
    loop: Literal["auto", "asyncio", "uvloop"]
    chdir: str | None
    pythonpath: tuple[str, ...]
    env: dict[str, str]
    workers: int | None
    threads: int | None
    preload: bool | None
    queue_timeout: float
    graceful_timeout: float
    keep_alive: float
    header_timeout: float
    io_timeout: float
    max_header_size: int
    max_body_size: int
    max_spool_size: int
    underscore_headers: tuple[str, ...]
    log_level: str
    warnings: tuple[str, ...]

    @property
    def worker_count(self) -> int:
        return self.workers or DEFAULT_WORKERS

    @property
    def thread_count(self) -> int:
        # As in gunicorn, `--workers N` alone promises one request at a time in each worker.
        return self.threads or (DEFAULT_THREADS if self.workers is None else 1)

    def to_json(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in self._asdict().items()
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Settings":
        values = (data[name] for name in cls._fields)
        return cls._make(tuple(value) if isinstance(value, list) else value for value in values)
