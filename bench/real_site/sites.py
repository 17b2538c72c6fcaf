"""The two sites, their databases, and the settings of each peer that a sweep tries."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .. import load, postgres
from ..apps import site_maps
from ..cell import Rig
from ..errors import BenchError
from ..launcher import ROOT
from ..workloads import BROWSER_HEADERS, App

# Four servers are up at once, and none is to be short of them.
_CONNECTIONS = 500
_UVICORN_WORKER = "--worker-class uvicorn.workers.UvicornWorker"


@dataclass(frozen=True)
class Site:
    app: App
    filler: str  # the module that makes its tables and rows
    paths: Sequence[str]
    settings: Mapping[str, Sequence[str]]  # by peer

    def stream(self, arrivals: load.Json, seconds: float) -> load.Json:
        requests = [{"path": path, "headers": BROWSER_HEADERS} for path in self.paths]
        return {"name": "site", "requests": requests, "arrivals": arrivals, "duration": seconds}


def _with_workers(*options: str, counts: Sequence[int] = (2, 3)) -> list[str]:
    return [f"--workers {count} {each}".strip() for each in options for count in counts]


SITES = {
    "wagtail": Site(
        App("wagtail", "wsgi", "bench.apps.magazine.entry"),
        "bench.apps.magazine.content",
        site_maps.MAGAZINE,
        {
            "gunicorn": _with_workers("", counts=(2, 3, 5))
            + _with_workers("--threads 4", "--preload"),
            "uvicorn": _with_workers("--interface wsgi"),
            "granian": _with_workers("--blocking-threads 1", "--blocking-threads 4"),
        },
    ),
    "fastapi": Site(
        App("shop", "asgi", "bench.apps.shop"),
        "bench.apps.shop",
        site_maps.SHOP,
        {
            "gunicorn": _with_workers(
                "--worker-class asgi", _UVICORN_WORKER, f"{_UVICORN_WORKER} --preload"
            ),
            "uvicorn": _with_workers("", counts=(2, 3, 4)),
            "granian": _with_workers("", counts=(2, 3, 4)),
        },
    ),
}


def fill_database(rig: Rig, name: str) -> Mapping[str, str]:
    """Return the variables by which the site finds it."""
    database = rig.cleanup.enter_context(postgres.start(_CONNECTIONS))
    command = [sys.executable, "-m", SITES[name].filler]
    filled = subprocess.run(
        command, cwd=ROOT, env=database.environment(), capture_output=True, text=True
    )
    if filled.returncode:
        raise BenchError(f"{SITES[name].filler} failed:\n{filled.stderr[-3000:]}")
    database.execute("VACUUM ANALYZE")
    return database.environment()
