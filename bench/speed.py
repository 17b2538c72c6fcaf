"""Measure the rate, latency and CPU cost of one server under one load."""

from dataclasses import dataclass

from . import client, process_tree, wrk
from .launcher import Launcher
from .servers import SERVERS
from .workloads import APPS, SPEED_SECTIONS

WARM_UP_SECONDS = 1


@dataclass(frozen=True)
class SpeedCase:
    section: str
    app: str
    connections: int
    seconds: int

    def __str__(self) -> str:
        return f"{self.section}, {self.app}, -c{self.connections}"

    def measure(self, server: str, launcher: Launcher) -> "SpeedSample":
        request = SPEED_SECTIONS[self.section].request
        with launcher.serve(SERVERS[server], APPS[self.app]) as running:
            wrk.run(running.port, request, self.connections, WARM_UP_SECONDS)
            # Checked after the warm-up, this also waits out the requests that wrk abandoned.
            client.verify(running.port, request)
            cpu_before = process_tree.cpu_seconds(running.pid)
            totals = wrk.run(running.port, request, self.connections, self.seconds)
            cpu_seconds = process_tree.cpu_seconds(running.pid) - cpu_before
        return SpeedSample(self, server, totals, cpu_seconds)


@dataclass(frozen=True)
class SpeedSample:
    case: SpeedCase
    server: str
    totals: wrk.Totals
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.rate:,.0f} req/s, {self.cpu_us:.1f} CPU µs, {self.totals.failures} failed"

    @property
    def rate(self) -> float:
        return self.totals.requests * 1e6 / self.totals.duration_us

    @property
    def cpu_us(self) -> float:
        return self.cpu_seconds * 1e6 / self.totals.requests

    @property
    def core_busy(self) -> float:
        return self.cpu_seconds * 1e6 / self.totals.duration_us
