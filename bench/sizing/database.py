"""Does the server find the concurrency that PostgreSQL allows, and stay within it?"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from .. import delay_proxy, load, postgres
from ..apps.schema import reset, schema
from ..cell import Cell, Rig
from ..errors import BenchError
from ..launcher import Running
from ..result import Result, number
from ..section import Case, Section
from ..servers import FOREBAY, WITH_SIZING_PEERS, pick

MIN_SHARE = 0.8
MAX_ERRORS = 0.01
CONNECTIONS = 100
_ROWS = 1_000_000
USERS = 500
_RAMP_SECONDS = 3
_SETTLE_SECONDS = 6
_SECONDS = 6
_REFERENCE_RAMP_SECONDS = 1
_REFERENCE_SETTLE_SECONDS = 3
_REFERENCE_SECONDS = 5
VIEWS = {"wsgi": "sync", "asgi": "async"}


def _measure(action: str, delay_ms: int, cell: Cell) -> Result:
    allowed, reference = cell.rig.once(measure_reference, action, delay_ms)
    seconds = cell.seconds or _SECONDS
    end = _SETTLE_SECONDS + seconds
    path = f"/{VIEWS[cell.interface]}/io_{action}"
    users = load.closed_loop(path, USERS, _RAMP_SECONDS, duration=end)
    with serve(cell, delay_ms) as server:
        report = load.run(server.port, [users], end)
    stream = report[path]
    settled = stream.during(_SETTLE_SECONDS, seconds)
    rate = settled.successes / seconds
    return Result(
        score=rate,
        figures={
            "Req/s": number(rate, 1),
            "Allowed": number(allowed, 1),
            "Share": f"{rate / allowed:.0%}",
            "Errors settled": f"{settled.failed_share:.1%}",
            "Errors before": number(stream.during(0, _SETTLE_SECONDS).failures),
            "p99 ms": number(stream.latency_ms("p99")),
        },
        marks={"rate": rate >= MIN_SHARE * allowed, "errors": settled.failed_share <= MAX_ERRORS},
        reports=[report],
        detail={"reference": reference},
    )


def measure_reference(
    rig: Rig, action: str, delay_ms: int, limit: int = CONNECTIONS
) -> tuple[float, load.Report]:
    """Successes a second with one client, and a thread to spare, for each connection."""
    name = f"reference-database-{action}-{delay_ms}ms-{limit}"
    cell = Cell(rig, pick("gunicorn-ample"), "wsgi", name)
    end = _REFERENCE_SETTLE_SECONDS + _REFERENCE_SECONDS
    path = f"/sync/io_{action}"
    # Kept connections could all stay with one worker.
    users = load.closed_loop(path, limit, _REFERENCE_RAMP_SECONDS, duration=end, keep_alive=False)
    with serve(cell, delay_ms, limit=limit) as server:
        report = load.run(server.port, [users], 2 * end)
    stream = report[path]
    if not stream.total.successes:
        raise BenchError(f"the reference server answered nothing on {path}")
    # Slow queries end in waves, which a window can miss, and the whole run includes the ramp.
    # Neither may make the mark easier.
    in_window = stream.during(_REFERENCE_SETTLE_SECONDS, _REFERENCE_SECONDS).successes
    overall = stream.total.successes / report.raw["elapsed"]
    return max(in_window / _REFERENCE_SECONDS, overall), report


@contextmanager
def serve(
    cell: Cell,
    delay_ms: int,
    options: Sequence[str] = (),
    limit: int = CONNECTIONS,
    variables: Mapping[str, str] | None = None,
) -> Iterator[Running]:
    with (
        connect(cell.rig, delay_ms, limit) as environment,
        cell.serve("database", options, {**environment, **(variables or {})}) as running,
    ):
        yield running


@contextmanager
def connect(rig: Rig, delay_ms: int, limit: int = CONNECTIONS) -> Iterator[Mapping[str, str]]:
    """Yield the variables by which the app finds a fresh database, through the proxy."""
    database = rig.once(_start_database)
    # This also ends the last server's queries, which outlive it.
    database.restart(limit)
    database.execute(reset(_ROWS))
    with delay_proxy.start(database.port, delay_ms / 1000) as port:
        yield database.environment(port)


def _start_database(rig: Rig) -> postgres.Postgres:
    database = rig.cleanup.enter_context(postgres.start(CONNECTIONS))
    database.execute(schema(_ROWS))
    return database


_CASES = {
    f"{action}-{delay_ms}ms": Case(
        partial(_measure, action, delay_ms),
        17,
        WITH_SIZING_PEERS if (action, delay_ms) == ("create", 200) else pick(FOREBAY),
        by_default=(action, delay_ms) in (("create", 200), ("read", 100)),
        needs=["PostgreSQL"],
    )
    for action in ("create", "read")
    for delay_ms in (0, 100, 200)
}
SECTION = Section(
    "database-limit",
    f"Django connects for each request to a PostgreSQL with {CONNECTIONS} connections, through"
    " a proxy that adds the case's time to each round trip. `create` inserts a row; `read` takes 25"
    f" and counts {_ROWS:,}. WSGI has sync views and ASGI async ones. Users ramp to {USERS} in"
    f" {_RAMP_SECONDS} s, and the server counts as settled at {_SETTLE_SECONDS} s. Allowed is the"
    f" rate of exactly {CONNECTIONS} users on `gunicorn-ample`, measured in this run. Mark:"
    f" {MIN_SHARE:.0%} of that, with at most {MAX_ERRORS:.0%} errors. Ratio is of Req/s.",
    _CASES,
    headline=("Share", "Errors settled"),
)
