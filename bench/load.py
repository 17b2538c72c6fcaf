"""Build and run `forebay-load`, and read its reports. The crate documents every field."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

from .client import LOOPBACK
from .errors import BenchError
from .launcher import ROOT
from .load_tool import OVERRUN_SECONDS
from .workloads import BROWSER_HEADERS

MAX_CONNECTIONS = 16_000

Json = dict[str, Any]


def closed_loop(path: str, clients: int, ramp: float = 0, **fields: Any) -> Json:
    return _stream(path, {"loop": "closed", "clients": clients, "ramp": ramp}, fields)


def open_loop(path: str, rate: float, **fields: Any) -> Json:
    return _stream(path, {"loop": "open", "rate": rate}, fields)


def _stream(path: str, arrivals: Json, fields: Json) -> Json:
    requests = [{"path": path, "headers": BROWSER_HEADERS}]
    return {"name": path, "requests": requests, "arrivals": arrivals, **fields}


@dataclass(frozen=True)
class Counts:
    """Outcomes in some whole seconds of a run."""

    successes: int
    bad_statuses: int
    left: int
    connection_errors: int

    @classmethod
    def of(cls, summaries: Sequence[Json]) -> "Counts":
        def total(field: str) -> int:
            return sum(summary[field] for summary in summaries)

        replies = sum(sum(summary["statuses"].values()) for summary in summaries)
        successes = total("successes")
        return cls(successes, replies - successes, total("left"), total("connection_errors"))

    @property
    def failures(self) -> int:
        return self.bad_statuses + self.left + self.connection_errors

    @property
    def failed_share(self) -> float:
        return self.failures / (self.successes + self.failures) if self.failures else 0


@dataclass(frozen=True)
class Stream:
    raw: Json

    @property
    def total(self) -> Counts:
        return Counts.of([self.raw["total"]])

    @property
    def unanswered(self) -> int:
        """Requests that did not succeed, those waiting at the cut-off among them."""
        return int(self.raw["total"]["begun"]) - self.total.successes

    def during(self, start: int, seconds: int) -> Counts:
        return Counts.of(self.raw["seconds"][start : start + seconds])

    def latency_ms(self, quantile: str) -> float | None:
        """Of the successes only."""
        return (self.raw["total"]["latency_ms"] or {}).get(quantile)


@dataclass(frozen=True)
class Report:
    raw: Json

    def __getitem__(self, name: str) -> Stream:
        return next(Stream(stream) for stream in self.raw["streams"] if stream["name"] == name)

    @property
    def total(self) -> Counts:
        return Counts.of([stream["total"] for stream in self.raw["streams"]])

    @property
    def most_late_ms(self) -> float:
        return max(float(stream["total"]["most_late_ms"]) for stream in self.raw["streams"])

    @property
    def unsent(self) -> int:
        return sum(stream["total"]["unsent"] for stream in self.raw["streams"])


class Run:
    """Load that is being sent, while the harness watches the server."""

    def __init__(self, process: subprocess.Popen[bytes], output: IO[bytes], cut_off: float) -> None:
        self._process = process
        self._output = output
        self._began = time.monotonic()
        self._most_seconds = cut_off + OVERRUN_SECONDS

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None and self.elapsed < self._most_seconds

    def sleep_until(self, second: float) -> None:
        time.sleep(max(0, second - self.elapsed))

    def report(self) -> Report:
        try:
            status = self._process.wait(max(0, self._most_seconds - self.elapsed))
        except subprocess.TimeoutExpired:
            raise BenchError("forebay-load did not finish") from None
        self._output.seek(0)
        if status != 0:
            raise BenchError(f"status {status} from {self._output.read().decode().strip()}")
        return Report(json.load(self._output))


@cache
def build() -> Path:
    print("Building forebay-load", file=sys.stderr)
    command = ["cargo", "build", "--quiet", "--release", "--locked", "--package=forebay-load"]
    command.append("--message-format=json-render-diagnostics")
    try:
        result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchError(f"cargo could not build forebay-load: {error}") from error
    messages = map(json.loads, result.stdout.splitlines())
    return Path(next(filter(None, (message.get("executable") for message in messages))))


def run(port: int, streams: Iterable[Json], cut_off: float, **fields: Any) -> Report:
    with start(port, streams, cut_off, **fields) as sending:
        return sending.report()


@contextmanager
def start(port: int, streams: Iterable[Json], cut_off: float, **fields: Any) -> Iterator[Run]:
    plan = {
        "address": f"{LOOPBACK}:{port}",
        "cut_off": cut_off,
        "max_connections": MAX_CONNECTIONS,
        "streams": list(streams),
        **fields,
    }
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as output:
        source.write(json.dumps(plan).encode())
        source.seek(0)
        with subprocess.Popen([build()], stdin=source, stdout=output, stderr=output) as sender:
            try:
                yield Run(sender, output, cut_off)
            finally:
                sender.kill()
