"""The cases, with their servers and marks."""

import ssl
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from .. import process_tree, turns
from ..apps.payloads import stored_page
from ..cell import Cell
from ..result import Result
from ..section import Case, Section
from ..servers import FOREBAY, SERVERS, Server, pick
from ..workloads import APPS, App, Request
from . import site
from .loads import (
    STATIC_CONNECTIONS,
    TLS_CONNECTIONS,
    TLS_STREAMS,
    Download,
    SmallFile,
    StoredPage,
    Target,
    TlsPage,
)

_FLASK = APPS["flask"]
_ROUNDS = 10
_DOWNLOAD_ROUNDS = 3
_CERTIFIED = "--certfile {home}/certificate.pem --keyfile {home}/key.pem"
_WITH_FILES = SERVERS[FOREBAY].plus("--static /static={home}/static")
_GRANIAN = SERVERS["granian"].plus(
    "--ssl-certificate {home}/certificate.pem --ssl-keyfile {home}/key.pem"
)
# A mark that is held against each kind of worker is held against the fastest.
_GUNICORNS = [
    server.plus("--tls")
    for server in pick("gunicorn-nginx", "gunicorn-nginx-threads", "gunicorn-nginx-gevent")
]
_CACHES = pick("nginx-proxy-cache", "nginx-proxy-cache-open")


def _case(
    load: SmallFile | StoredPage | TlsPage | Download,
    servers: Sequence[Server],
    min_ratios: Mapping[str, float] | None = None,
    is_tls: bool = False,
    app: App = _FLASK,
) -> Case:
    # A download has no warm-up, because what the first one allocates must count.
    is_download = isinstance(load, Download)

    def measure(cell: Cell) -> list[Result]:
        site.create(cell.rig.scratch)
        load.prepare(cell.rig.scratch)
        certificate = cell.rig.scratch / site.CERTIFICATE if is_tls else None
        tls = ssl.create_default_context(cafile=certificate) if certificate else None
        with turns.serve_all(cell, app, tls) as started:
            # Weighed once all are up, because each takes a share of the others' pages.
            takers = {
                name: partial(load.take_turn, Target(up, certificate, process_tree.pss_kb(up.pid)))
                for name, up in started.items()
            }
            rounds = _DOWNLOAD_ROUNDS if is_download else _ROUNDS
            taken = turns.take(cell, takers, rounds, warm_up=not is_download)
        return turns.compare(taken, min_ratios or {})

    return Case(
        measure,
        9 if is_download else 13,
        servers,
        [app.name],
        any_server=False,
        together=True,
        one_core=True,
        needs=("h2load", "curl", "openssl"),
    )


STATIC = Section(
    "static",
    f"wrk asks for one small file on {STATIC_CONNECTIONS} keep-alive connections. Mark: 0.8 x"
    " `nginx`. `nginx-cached` has `open_file_cache`, so it is late to see a changed file.",
    {
        f"static-{kb}k": _case(
            SmallFile(site.stylesheet(kb)),
            [_WITH_FILES, *pick("nginx", "nginx-cached")],
            {"nginx": 0.8},
        )
        for kb in (1, 16)
    },
    headline=("Req/s", "Ratio"),
)
CACHE = Section(
    "cache",
    f"wrk asks for one page that the app has marked public, on {STATIC_CONNECTIONS} keep-alive"
    " connections. Mark: 1.0 x nginx's `proxy_cache` in front of gunicorn, also with"
    " `open_file_cache`.",
    {
        f"hit-{kb}k": _case(
            StoredPage(Request(f"/stored/{kb}", stored_page(kb))),
            [SERVERS[FOREBAY].plus("--cache"), *_CACHES],
            {server.name: 1.0 for server in _CACHES},
            app=replace(_FLASK, module="bench.apps.stored"),
        )
        for kb in (1, 32)
    },
    headline=("Req/s", "Ratio"),
)
TLS = Section(
    "tls",
    f"h2load asks for the Flask page over TLS 1.3 and HTTP/2, on {TLS_CONNECTIONS} connections of"
    f" {TLS_STREAMS} streams. Marks: 1.1 x granian, and 2 x each kind of gunicorn behind nginx.",
    {
        "tls": _case(
            TlsPage(),
            [SERVERS[FOREBAY].plus(_CERTIFIED), _GRANIAN, *_GUNICORNS],
            {"granian": 1.1, **{server.name: 2.0 for server in _GUNICORNS}},
            is_tls=True,
        )
    },
    headline=("Req/s", "Ratio"),
)
DOWNLOAD = Section(
    "download",
    "curl fetches a 1 GB file: a static one over HTTP/1.1, the same over TLS and HTTP/2, and"
    " one from `wsgi.file_wrapper`. Growth is the most that PSS rose, with a slow client or a"
    f" fast one. Marks: under {turns.MAX_GROWTH_MB} MB, and 0.95 x nginx for the static file.",
    {
        "download-plain": _case(
            Download(site.LARGE_PATH), [_WITH_FILES, SERVERS["nginx"]], {"nginx": 0.95}
        ),
        "download-tls": _case(
            Download(site.LARGE_PATH),
            [_WITH_FILES.plus(_CERTIFIED), SERVERS["nginx"].plus("--tls")],
            {"nginx": 0.95},
            is_tls=True,
        ),
        "download-wrapper": _case(
            Download("/download"),
            pick(FOREBAY, "gunicorn-nginx"),
            app=replace(_FLASK, module="bench.apps.download"),
        ),
    },
    headline=("MB/s", "Growth, MB", "Ratio"),
)
