"""Measure one server's start-up time, its memory, and the memory of an idle connection."""

from dataclasses import dataclass

from . import client, process_tree, wrk
from .launcher import Launcher, Running
from .servers import SERVERS
from .workloads import APPS, FOOTPRINT, GET_PAGE

LOAD_CONNECTIONS = 64
LOAD_SECONDS = 1


@dataclass(frozen=True)
class FootprintCase:
    app: str
    connections: int  # held idle

    def __str__(self) -> str:
        return f"{FOOTPRINT}, {self.app}"

    def measure(self, server: str, launcher: Launcher) -> "FootprintSample":
        import_seconds = launcher.time_import(APPS[self.app])
        with launcher.serve(SERVERS[server], APPS[self.app]) as running:
            totals = wrk.run(running.port, GET_PAGE, LOAD_CONNECTIONS, LOAD_SECONDS)
            pss_kb = process_tree.pss_kb(running.pid)
            keeps_alive = SERVERS[server].keeps_alive
            connection_kb = self._weigh_connection(running, pss_kb) if keeps_alive else None
        return FootprintSample(
            case=self,
            server=server,
            pss_mb=pss_kb / 1024,
            connection_kb=connection_kb,
            startup_ms=running.startup_seconds * 1000,
            import_ms=import_seconds * 1000,
            failures=totals.failures,
        )

    def _weigh_connection(self, running: Running, baseline_kb: int) -> float:
        with client.idle_connections(running.port, self.connections):
            return (process_tree.pss_kb(running.pid) - baseline_kb) / self.connections


@dataclass(frozen=True)
class FootprintSample:
    case: FootprintCase
    server: str
    pss_mb: float
    connection_kb: float | None  # None for a server without keep-alive
    startup_ms: float
    import_ms: float
    failures: int

    def __str__(self) -> str:
        return f"{self.pss_mb:.1f} MB, started in {self.startup_ms:.0f} ms"

    @property
    def added_startup_ms(self) -> float:
        return self.startup_ms - self.import_ms
