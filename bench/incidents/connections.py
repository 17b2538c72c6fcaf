"""Does a cold flood use a small database without errors, and leave room for other clients?"""

import itertools
import json
from contextlib import ExitStack
from functools import partial

from .. import load, postgres
from ..apps.schema import SETTINGS_VARIABLE
from ..cell import Cell, Rig
from ..errors import BenchError
from ..result import Result
from ..section import Section
from ..servers import FIXED, FOREBAY, SERVERS
from . import harm

MIN_SHARE = 0.75
MIN_GOT_IN = 0.9
_CLIENTS = 300
# A query's length is such that the limit allows this rate, which two cores can serve.
_RATE = 100
_SECONDS = 8
_DRAIN_SECONDS = 35
_FIRST_TRY_SECOND = 3
_TRIES = 20
_DEFAULT = ("age0-100x1", "age60-20x4", "pool-20x1")
_SERVERS = (SERVERS[FOREBAY], SERVERS[FIXED].plus("--max-db-connections off"))


def _measure(manner: str, limit: int, replicas: int, cell: Cell) -> Result:
    seconds = cell.seconds or _SECONDS
    database = cell.rig.once(_start_database)
    database.restart(limit)
    settings = {
        "age0": {"CONN_MAX_AGE": 0},
        "age60": {"CONN_MAX_AGE": 60},
        "pool": {"OPTIONS": {"pool": {"min_size": 2, "max_size": limit}}},
    }[manner]
    variables = database.environment() | {SETTINGS_VARIABLE: json.dumps(settings)}
    path = f"/slow_query?seconds={limit / _RATE}"
    flood = [load.closed_loop(path, _CLIENTS // replicas, duration=seconds)]
    with ExitStack() as stack:
        servers = [
            stack.enter_context(cell.named(str(index)).serve("database", (), variables))
            for index in range(replicas)
        ]
        runs = [
            stack.enter_context(load.start(server.port, flood, seconds + _DRAIN_SECONDS))
            for server in servers
        ]
        got_in = 0
        for done in range(_TRIES):
            runs[0].sleep_until(_FIRST_TRY_SECOND + (seconds - _FIRST_TRY_SECOND) * done / _TRIES)
            got_in += _gets_in(database)
        reports = [run.report() for run in runs]
    # Once the flood is over, replicas run out of requests at different times.
    good = sum(report[path].during(1, seconds).successes for report in reports)
    share = good / _RATE / seconds
    marks = {
        "errors": not any(report[path].unanswered for report in reports),
        "share": share >= MIN_SHARE,
        "other client": got_in / _TRIES >= MIN_GOT_IN,
    }
    return harm.result(reports, {"Share": f"{share:.0%}", "Got in": f"{got_in} of {_TRIES}"}, marks)


def _start_database(rig: Rig) -> postgres.Postgres:
    return rig.cleanup.enter_context(postgres.start())


def _gets_in(database: postgres.Postgres) -> bool:
    try:
        database.execute("SELECT 1")
    except BenchError:
        return False
    return True


SECTION = Section(
    "connections",
    f"{_CLIENTS} clients flood a cold Django app for {_SECONDS} s, and wait for their last replies."
    " A case names `CONN_MAX_AGE` or Django's pool, which may grow to the limit; PostgreSQL's"
    f" connections; and the replicas. A query takes 1 s for each {_RATE} connections. Share is the"
    " part of all the connections' time that went on good replies, in as many seconds as the flood"
    " has, from the first in which a query can end. From second"
    f" {_FIRST_TRY_SECOND}, psql tries {_TRIES} times to connect. Mark: no errors, a Share of"
    f" {MIN_SHARE:.0%}, and psql gets in {MIN_GOT_IN:.0%} of the time." + harm.MARK,
    {
        f"{manner}-{limit}x{replicas}": harm.case(
            partial(_measure, manner, limit, replicas),
            _SECONDS + 4 + replicas,
            servers=_SERVERS,
            by_default=f"{manner}-{limit}x{replicas}" in _DEFAULT,
            needs=["PostgreSQL"],
        )
        for manner, limit, replicas in itertools.product(
            ("age0", "age60", "pool"), (20, 100), (1, 4)
        )
    },
    headline=("Errors", "Share", "Got in", "Ratio"),
)
