"""Does `forebay capacity` find a capacity that is known, and name what sets it?"""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..apps.work import SHORT_WAIT_SECONDS, WORK_SECONDS
from ..cell import Cell
from ..errors import BenchError
from ..result import Result, number
from ..section import Case, Section
from . import database

MOST_ERROR = 0.15
_SECONDS = 20
_DATABASE_SECONDS = 40
_CAP = 20
_DELAY_MS = 100
_FEW_CONNECTIONS = 25


def _measure_cpu(cell: Cell) -> Result:
    return _ask(cell, "mixed", ["--path=/work"], cell.cores / WORK_SECONDS, "cpu")


def _measure_capped(cell: Cell) -> Result:
    options, cause = [f"--max-concurrency={_CAP}"], "max_concurrency"
    if cell.interface == "wsgi":
        options, cause = ["--workers=1", f"--threads={_CAP}"], "threads"
    return _ask(cell, "mixed", ["--path=/short-wait", *options], _CAP / SHORT_WAIT_SECONDS, cause)


def _measure_database(limit: int, cell: Cell) -> Result:
    known, _ = cell.rig.once(database.measure_reference, "create", _DELAY_MS, limit)
    options = [f"--path=/{database.VIEWS[cell.interface]}/io_create", "--slo=1s"]
    with database.connect(cell.rig, _DELAY_MS, limit) as variables:
        return _ask(cell, "database", options, known, "downstream", _DATABASE_SECONDS, variables)


def _ask(
    cell: Cell,
    module: str,
    options: Sequence[str],
    known: float,
    cause: str,
    seconds: int = _SECONDS,
    variables: Mapping[str, str] | None = None,
) -> Result:
    command = [sys.executable, "-m", "forebay", "capacity", f"bench.apps.{module}:{cell.interface}"]
    command += ["--json", f"--duration={cell.seconds or seconds}", *options]
    with replace(cell.launcher, variables=variables or {}).spawn(command) as process:
        if process.wait() != 0:
            raise BenchError(f"exited with status {process.returncode}")
    # The log has its progress too, which comes first.
    found = json.loads("{" + cell.log.read_text().partition("\n{")[2])
    answer = found["capacity_rps"] or 0
    figures = {
        "Known": number(known, 1),
        "Answer": number(answer, 1),
        "Error": f"{answer / known - 1:+.0%}",
        "Bottleneck": found["bottleneck"],
    }
    marks = {"answer": abs(answer / known - 1) <= MOST_ERROR, "cause": found["bottleneck"] == cause}
    return Result(None, figures, marks, detail={"steps": found["steps"]})


SECTION = Section(
    "capacity",
    f"`forebay capacity` has {_SECONDS} s for requests of {WORK_SECONDS * 1000:.0f} ms of CPU, and"
    f" for ones that wait {SHORT_WAIT_SECONDS * 1000:.0f} ms under a cap of {_CAP}. It has"
    f" {_DATABASE_SECONDS} s and an objective of 1 s for `create-{_DELAY_MS}ms` of"
    f" `database-limit`, whose Allowed is Known. In `connections` PostgreSQL allows"
    f" {_FEW_CONNECTIONS}, and they run out first. In `database` it allows {database.CONNECTIONS},"
    " and the cores that it shares with the app run out first, so Known drifts with the machine's"
    f" speed. Mark: within {MOST_ERROR:.0%}, with the right bottleneck.",
    {
        "cpu": Case(_measure_cpu, _SECONDS, any_server=False),
        "capped": Case(_measure_capped, _SECONDS, any_server=False),
        **{
            name: Case(
                partial(_measure_database, limit),
                _DATABASE_SECONDS + 5,
                any_server=False,
                needs=["PostgreSQL"],
            )
            for name, limit in (
                ("connections", _FEW_CONNECTIONS),
                ("database", database.CONNECTIONS),
            )
        },
    },
    headline=("Known", "Answer", "Bottleneck"),
)
