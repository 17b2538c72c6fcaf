"""With no GIL, does one process get every core, and do processes come where they serve more?"""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace

from . import load, process_tree
from .cell import Cell
from .resilience import chaos
from .result import Result, number
from .section import Case, Section
from .servers import FOREBAY, FOREBAY_FREE, pick
from .sizing.cpu import MIN_BUSY
from .sizing.memory import watch

# Long enough for forebay to compare threads with processes.
_SETTLE_SECONDS = 7
_SECONDS = 8
_LIMIT_MB = 320
_LEAST_RATIO = 0.9


@dataclass(frozen=True)
class _Load:
    module: str
    path: str
    clients: int
    in_one_process: bool = False
    limit_mb: int | None = None

    def measure(self, cell: Cell) -> Result:
        seconds, is_ours = cell.seconds or _SECONDS, cell.server.name == FOREBAY
        end = _SETTLE_SECONDS + seconds
        options = ["--memory-limit", f"{self.limit_mb}M"] if self.limit_mb and is_ours else []
        streams = [load.closed_loop(self.path, self.clients, duration=end + 0.1)]
        with (
            cell.serve(self.module, options, {"DATABASE": _make_database(cell)}) as server,
            load.start(server.port, streams, end + 0.1) as run,
        ):
            run.sleep_until(_SETTLE_SECONDS)
            began, cpu_before = run.elapsed, process_tree.cpu_seconds(server.pid)
            # Reading the memory takes CPU from the server, so only a limit has it watched.
            readings = watch(server.pid, run) if self.limit_mb else []
            run.sleep_until(end)
            cpu_seconds = process_tree.cpu_seconds(server.pid) - cpu_before
            busy = cpu_seconds / (run.elapsed - began) / cell.cores
            pss_mb = max([process_tree.pss_kb(server.pid) / 1024, *(it[1] for it in readings)])
            workers = len(process_tree.named(server.pid, "forebay-worker")) or 1
            report = run.report()
        stream = report[self.path]
        rate = stream.during(_SETTLE_SECONDS, seconds).successes / seconds
        marks = {"errors": rate > 0 and not stream.total.failures}
        if self.in_one_process:
            marks |= {"cores": busy >= MIN_BUSY, "one process": workers == 1}
        if self.limit_mb:
            marks["memory"] = pss_mb <= self.limit_mb
        figures = {
            "Req/s": number(rate, 1),
            "Cores busy": f"{busy:.1%}",
            "Workers": str(workers),
            "PSS, MB": number(pss_mb),
            "Errors": number(stream.total.failures),
        }
        return Result(rate, figures, marks, [report])

    def case(self, *peers: str, apps: tuple[str, ...] = ("wsgi",)) -> Case:
        servers = (FOREBAY_FREE, *pick("granian-free", *peers))
        ratio_mark = None if self.in_one_process else _LEAST_RATIO
        seconds = _SETTLE_SECONDS + _SECONDS + 3
        return Case(self.measure, seconds, servers, apps, any_server=False, ratio_mark=ratio_mark)


def _make_database(cell: Cell) -> str:
    path = cell.rig.scratch / "books.sqlite3"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "CREATE TABLE shop_book (id INTEGER PRIMARY KEY, title TEXT, year INTEGER)"
        )
        books = ((f"Book {year}", year) for year in range(100))
        database.executemany("INSERT INTO shop_book (title, year) VALUES (?, ?)", books)
    return str(path)


SECTION = Section(
    "free-threads",
    "Closed-loop clients, with every server on free-threaded Python, and granian's workers as"
    " threads. In `state` the work of `cpu` keeps a tally in memory, under Flask and in FastAPI's"
    f" pool. In `large`, the 220 MB app reads all of its objects, with a limit of {_LIMIT_MB} MB."
    f" Their mark: after {_SETTLE_SECONDS} s one worker keeps {MIN_BUSY:.0%} of the cores busy,"
    " within the limit. `orm` is a Django page of 100 rows from SQLite, also with forebay held to"
    f" threads and to processes. Its mark: {_LEAST_RATIO} of the best. Ratio is of Req/s.",
    {
        "state": _Load("counting", "/cpu", 4, True).case(apps=("wsgi", "asgi")),
        "large": _Load("large", "/report", 4, True, _LIMIT_MB).case(),
        "orm": _Load("orm", "/", 16).case("forebay-threads", "forebay-processes"),
    },
    headline=("Req/s", "Cores busy", "Workers", "PSS, MB"),
)
CHAOS = replace(
    chaos.SECTION,
    name="free-chaos",
    description="The run of `chaos`, with the same marks, on free-threaded Python.",
    cases={"chaos": replace(chaos.SECTION.cases["chaos"], servers=[FOREBAY_FREE])},
)
