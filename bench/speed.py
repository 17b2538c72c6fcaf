"""How many requests a second does a server answer on one core?"""

from collections.abc import Mapping, Sequence
from functools import partial

from . import turns
from .cell import Cell
from .result import Result
from .section import Case, Section
from .servers import FOREBAY, Server, pick
from .workloads import APPS, BARE_APPS, GET_LARGE_PAGE, GET_PAGE, POST_UPLOAD, Request

# The least ratio of forebay's rate to a peer's, by app. Holding a mark against both granian and
# uvicorn is holding it against the faster of them.
MIN_RATIOS = {
    "wsgi": {"granian": 1.6, "bjoern": 1.0},
    "flask": {"granian": 1.35, "bjoern": 1.0},
    "django": {"granian": 1.4, "bjoern": 1.05},
    "asgi": {"granian": 1.5, "uvicorn": 1.5},
    "fastapi": {"granian": 1.3, "uvicorn": 1.3},
}
_ON_ONE_CONNECTION = {
    "wsgi": {},
    "flask": {"bjoern": 0.95},
    "asgi": {},
    "fastapi": {"uvicorn": 0.95},
}
_FOR_UPLOADS = {"wsgi": {"bjoern": 1.0}, "asgi": {}}
_FASTEST = pick(FOREBAY, "granian", "bjoern", "uvicorn")
_GUNICORNS = pick("gunicorn", "gunicorn-py39", "meinheld-py39")
_MARKED_ROUNDS = 9
_OTHER_ROUNDS = 5


def _case(
    request: Request,
    connections: int,
    min_ratios: Mapping[str, Mapping[str, float]] | None = None,
    servers: Sequence[Server] = _FASTEST,
) -> Case:
    rounds = _MARKED_ROUNDS if min_ratios else _OTHER_ROUNDS

    def measure(cell: Cell) -> list[Result]:
        with turns.serve_all(cell, APPS[cell.app]) as started:
            takers = {
                name: partial(turns.wrk_turn, running, request, connections)
                for name, running in started.items()
            }
            taken = turns.take(cell, takers, rounds)
        return turns.compare(taken, min_ratios[cell.app] if min_ratios else {})

    apps = tuple(min_ratios or BARE_APPS)
    return Case(measure, 1.1 * rounds + 2, servers, apps, together=True, one_core=True)


_RATIO = (
    " The servers take turns on one core. Ratio is forebay's rate over the peer's, with the"
    " quartiles of the rounds."
)


def _describe(min_ratios: Mapping[str, Mapping[str, float]]) -> str:
    return "; ".join(
        f"`{app}` " + " and ".join(f"{least} x {peer}" for peer, least in ratios.items())
        for app, ratios in min_ratios.items()
        if ratios
    )


OVERHEAD = Section(
    "overhead",
    f"wrk asks for a small page.{_RATIO} Marks, with no errors: {_describe(MIN_RATIOS)}.",
    {
        "64-connections": _case(GET_PAGE, 64, MIN_RATIOS),
        "800-connections": _case(GET_PAGE, 800, MIN_RATIOS, _FASTEST + _GUNICORNS),
    },
    headline=("Req/s", "Ratio"),
)
SHAPES = Section(
    "shapes",
    "`latency` is the small page on one connection. `large` has replies of 100 KB, and `post` has"
    f" uploads of 10 KB, on 64 connections.{_RATIO} Marks for `latency`:"
    f" {_describe(_ON_ONE_CONNECTION)}. For `post`: {_describe(_FOR_UPLOADS)}.",
    {
        "latency": _case(GET_PAGE, 1, _ON_ONE_CONNECTION),
        "large": _case(GET_LARGE_PAGE, 64),
        "post": _case(POST_UPLOAD, 64, _FOR_UPLOADS),
    },
    headline=("Req/s", "p50 µs", "Ratio"),
)
