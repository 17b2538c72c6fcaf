"""Does a reader stay fast while another address floods the same route?"""

import random
import string

from .. import load
from ..apps.incident_work import ARTICLE_SECONDS
from ..cell import Cell
from ..result import Result, number
from ..section import Section
from ..workloads import BROWSER_HEADERS
from . import harm

MAX_TIMES = 5
_CRAWLER = "127.0.0.2"
# A stream holds at most 1,000 different requests.
_STREAMS = 4
_SLUGS_EACH = 1000
_CLIENTS_EACH = 50
_READER_RATE = 10
_PATIENCE = 3
_QUIET_SECONDS = 2
_SECONDS = 10


def _measure(cell: Cell) -> Result:
    seconds = cell.seconds or _SECONDS
    chance = random.Random(cell.settings.seed)

    def articles() -> list[load.Json]:
        words = ("".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(_SLUGS_EACH))
        return [{"path": f"/articles/about-{word}", "headers": BROWSER_HEADERS} for word in words]

    def reader(name: str, **fields: float) -> load.Json:
        return load.open_loop(name, _READER_RATE, requests=articles(), patience=_PATIENCE, **fields)

    crawler = load.closed_loop(
        "crawler", _CLIENTS_EACH, source=_CRAWLER, start=_QUIET_SECONDS, duration=seconds
    )
    streams = [
        reader("quiet", duration=_QUIET_SECONDS),
        reader("reader", start=_QUIET_SECONDS, duration=max(1, seconds - _PATIENCE)),
        *(crawler | {"requests": articles()} for _ in range(_STREAMS)),
    ]
    with cell.serve(harm.app(cell)) as server:
        report = load.run(server.port, streams, _QUIET_SECONDS + seconds)
    quiet, flooded = (harm.latency_ms(report[name], "p50") for name in ("quiet", "reader"))
    figures = {
        "Quiet p50 ms": number(quiet, 1),
        "Reader p50 ms": number(flooded, 1),
        "Reader p95 ms": number(harm.latency_ms(report["reader"], "p95"), 1),
        "Crawler p50 ms": number(report["crawler"].latency_ms("p50")),
    }
    is_fast = quiet is not None and flooded is not None and flooded <= MAX_TIMES * quiet
    return harm.result([report], figures, {"reader": is_fast})


SECTION = Section(
    "crawler",
    f"`/articles/<slug>` waits {ARTICLE_SECONDS * 1000:.0f} ms and computes for as long. A reader"
    f" asks for {_READER_RATE} a second. After {_QUIET_SECONDS} s, another address floods"
    f" {_STREAMS * _SLUGS_EACH:,} slugs on {_STREAMS * _CLIENTS_EACH} connections. Mark: the"
    f" reader's median stays within {MAX_TIMES} times its quiet one, with none lost." + harm.MARK,
    {"slugs": harm.case(_measure, _QUIET_SECONDS + _SECONDS + 2)},
    headline=("Quiet p50 ms", "Reader p50 ms", "Ratio"),
)
