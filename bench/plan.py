"""Which measurements a run takes, and in which order."""

from collections.abc import Iterator
from dataclasses import dataclass

from .footprint import FootprintCase
from .servers import SERVERS
from .speed import SpeedCase
from .workloads import APPS, BARE_APPS, FOOTPRINT, SPEED_SECTIONS

Case = SpeedCase | FootprintCase


@dataclass(frozen=True)
class Plan:
    sections: list[str]
    apps: list[str]
    servers: list[str]
    connections: list[int] | None  # None leaves the choice to each section
    idle_connections: int
    rounds: int
    duration: int

    def steps(self) -> Iterator[tuple[Case, str]]:
        """Each case with the server to measure on it.

        A machine's speed drifts, so the servers of one case run back to back, and each round
        starts with a different one.
        """
        for round_index in range(self.rounds):
            for case in self._cases():
                servers = [name for name in self.servers if SERVERS[name].serves(APPS[case.app])]
                for position in range(len(servers)):
                    yield case, servers[(position + round_index) % len(servers)]

    def _cases(self) -> Iterator[Case]:
        for name in self.sections:
            for app in self.apps:
                if name == FOOTPRINT:
                    if app in BARE_APPS:
                        yield FootprintCase(app, self.idle_connections)
                elif app in SPEED_SECTIONS[name].apps:
                    for connections in self.connections or SPEED_SECTIONS[name].connections:
                        yield SpeedCase(name, app, connections, self.duration)
