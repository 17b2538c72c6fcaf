"""How many busy workers can one front feed?"""

import ssl
import time
from collections import Counter
from functools import partial

from forebay._procfs import family

from . import wrk
from .cell import Cell
from .edge import h2load, site
from .real_site.sites import SITES, fill_database
from .result import Result, number
from .section import Case, Section
from .workloads import APPS, GET_PAGE, Request

_CONNECTIONS = 64
_WARM_UP_SECONDS = 2
_PAUSE_SECONDS = 2
_SECONDS = 8
# Only its length is used, as the least that a whole reply has.
_ARTICLE = Request("/pages/news/article-3/", b"<!DOCTYPE html>")


def _measure(is_real: bool, is_tls: bool, cell: Cell) -> Result:
    app, request, variables = APPS[cell.app], GET_PAGE, {}
    if is_real:
        app, request = SITES["wagtail"].app, _ARTICLE
        variables = cell.rig.once(fill_database, "wagtail")
    options, tls, home = [], None, cell.rig.scratch
    if is_tls:
        site.create(home)
        options = [f"--certfile={home / site.CERTIFICATE}", f"--keyfile={home}/key.pem"]
        tls = ssl.create_default_context(cafile=home / site.CERTIFICATE)
    with cell.serve(app, options, variables, tls) as server:
        send = partial(_send, server.port, request, is_tls)
        send(_WARM_UP_SECONDS)
        # Its clients left with requests in the queue, which passes for overload for a second.
        time.sleep(_PAUSE_SECONDS)
        before = _cpu_seconds(server.pid)
        replies, failures = send(cell.seconds or _SECONDS)
        used = _cpu_seconds(server.pid) - before
    front, workers = used["forebay-front"], used["forebay-worker"]
    figures = {
        "Front µs": number(1e6 * front / replies, 1),
        "Worker µs": number(1e6 * workers / replies, 1),
        "Workers fed": f"{workers / front:.2g}",
    }
    return Result(None, figures, {"errors": not failures})


def _send(port: int, request: Request, is_tls: bool, seconds: int) -> tuple[int, int]:
    if is_tls:
        sent = h2load.run(port, request, _CONNECTIONS, 1, seconds)
        return sent.successes, sent.failures
    totals = wrk.run(port, request, _CONNECTIONS, seconds)
    return totals.requests, totals.failures


def _cpu_seconds(root: int) -> Counter[str]:
    used: Counter[str] = Counter()
    for stat in family(root).values():
        used[stat.name] += stat.cpu_seconds
    return used


SECTION = Section(
    "large-hosts",
    f"The CPU that a request takes in the front and in a worker, the kernel's part included, on"
    f" {_CONNECTIONS} connections. `plain` is HTTP/1.1, and `tls` is HTTP/2 over TLS 1.3,"
    " with next to no handshakes."
    " `wagtail` is an article of the real site. Workers fed is the second over the first:"
    " how many busy workers would fill the front's core.",
    {
        prefix + name: Case(
            partial(_measure, is_real, is_tls),
            _WARM_UP_SECONDS + _PAUSE_SECONDS + _SECONDS + 2,
            apps=["wsgi"] if is_real else ["wsgi", "flask"],
            any_server=False,
            needs=["h2load", "openssl", *(["PostgreSQL", "wagtail"] if is_real else [])],
        )
        for prefix, is_real in (("", False), ("wagtail-", True))
        for name, is_tls in (("plain", False), ("tls", True))
    },
    headline=("Front µs", "Worker µs", "Workers fed"),
)
