"""An app of 220 MB, made of small objects as a large Django project is.

Reading an object writes its reference count, so a forked worker that serves `/report` stops
sharing these pages with its parent.
"""

import random
import resource
from pathlib import Path
from typing import Any

from .payloads import PAGE
from .routed import asgi_app, wsgi_app
from .work import Route

_RESIDENT_BYTES = 220 * 2**20


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def _load_records() -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = []
    while _resident_bytes() < _RESIDENT_BYTES:
        numbers = range(len(records), len(records) + 2000)
        records += ({"id": n, "name": f"record {n:>80}", "prices": [n / 7]} for n in numbers)
    return records


def _read(records: list[dict[str, Any]]) -> bytes:
    sum(record["id"] + len(record["name"]) + sum(record["prices"]) for record in records)
    return PAGE


_RECORDS = _load_records()
_ROUTES = {
    "/": Route(),
    "/page": Route(lambda: _read(random.sample(_RECORDS, 25)), waits=(0.005,)),
    "/report": Route(lambda: _read(_RECORDS)),
}
wsgi = wsgi_app(_ROUTES)
asgi = asgi_app(_ROUTES)
