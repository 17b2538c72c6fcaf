"""What a server does in its turn."""

from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from .. import process_tree
from ..errors import BenchError
from ..launcher import Running
from ..turns import Turn, wrk_turn
from ..workloads import GET_PAGE, Request
from . import curl, h2load, site

STATIC_CONNECTIONS = 64
TLS_CONNECTIONS = 16
TLS_STREAMS = 8
_SAMPLE_SECONDS = 0.05
_SLOW_CLIENT = ("--limit-rate", "1M", "--max-time", "1")


@dataclass(frozen=True)
class Target:
    running: Running
    certificate: Path | None  # None for plain HTTP
    idle_pss_kb: int

    @property
    def cpu_seconds(self) -> float:
        return process_tree.cpu_seconds(self.running.pid)

    @property
    def growth_mb(self) -> float:
        return (process_tree.pss_kb(self.running.pid) - self.idle_pss_kb) / 1024


@dataclass(frozen=True)
class SmallFile:
    request: Request

    def prepare(self, folder: Path) -> None:
        site.add_file(folder, self.request)

    def take_turn(self, target: Target, seconds: int) -> Turn:
        return wrk_turn(target.running, self.request, STATIC_CONNECTIONS, seconds)


class StoredPage(SmallFile):
    """The warm-up puts it in the cache."""

    def prepare(self, folder: Path) -> None:
        pass


class TlsPage:
    def prepare(self, folder: Path) -> None:
        pass

    def take_turn(self, target: Target, seconds: int) -> Turn:
        assert target.certificate
        before = target.cpu_seconds
        totals = h2load.run(target.running.port, GET_PAGE, TLS_CONNECTIONS, TLS_STREAMS, seconds)
        used = target.cpu_seconds - before
        # This also waits out the abandoned requests, which would run in the next server's turn.
        curl.verify(target.running.port, GET_PAGE, target.certificate)
        return Turn(totals.successes, seconds, used, totals.failures)


@dataclass(frozen=True)
class Download:
    path: str

    def prepare(self, folder: Path) -> None:
        site.add_large_file(folder)

    def take_turn(self, target: Target, seconds: int) -> Turn:
        # A client that keeps up would hide a server that reads ahead without limit.
        _, slow_growth_mb = self._watch(target, *_SLOW_CLIENT)
        process_tree.wait_until_idle(target.running.pid)
        before = target.cpu_seconds
        transfer, growth_mb = self._watch(target)
        used = target.cpu_seconds - before
        if transfer.size != site.LARGE_BYTES:
            raise BenchError(f"{self.path} had {transfer.size:,} of {site.LARGE_BYTES:,} bytes")
        peak_mb = max(growth_mb, slow_growth_mb)
        return Turn(transfer.size / 2**20, transfer.seconds, used, 0, peak_mb)

    def _watch(self, target: Target, *options: str) -> tuple[curl.Transfer, float]:
        port, peak_mb = target.running.port, 0.0
        with ThreadPoolExecutor() as pool:
            transfer = pool.submit(curl.download, port, self.path, target.certificate, options)
            while not transfer.done():
                wait([transfer], _SAMPLE_SECONDS)
                peak_mb = max(peak_mb, target.growth_mb)
        return transfer.result(), peak_mb
