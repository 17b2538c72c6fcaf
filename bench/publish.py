"""Write one run's figures into docs/benchmarks.md and the README, and draw its charts.

Only the text between `<!-- bench:NAME -->` and `<!-- /bench -->` is replaced. NAME is
`conditions`, `misses`, a section, or a chart. Sections that the run lacks, or that `--only`
leaves out, are kept, and so are their charts.
"""

import argparse
import os
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from . import chart, report, tables
from .catalogue import GROUPS, SECTIONS
from .errors import BenchError
from .launcher import ROOT
from .result import Result
from .servers import FOREBAY
from .store import Store
from .workloads import APPS

_PAGES = ("docs/benchmarks.md", "README.md")
_OPENING = "<!-- bench:"
_BLOCK = re.compile(rf"{_OPENING}(\S+) -->(?:(?!{_OPENING}).)*?<!-- /bench -->", re.DOTALL)
_ALL_CASES = None
_RUN = re.compile(r"<details><summary>([^<]*): ([^<]*)</summary>\n\n(.*?)\n\n</details>", re.DOTALL)
# By name: the title, and each panel's section, case and app.
_CHARTS: dict[str, tuple[str, dict[str, tuple[str, str | None, str]]]] = {
    "chart-speed": (
        "Requests a second: forebay with no option, beside each peer's best set-up",
        {
            "A Wagtail site, on two cores": ("real-site", "wagtail", "wsgi"),
            "FastAPI with SQLAlchemy, on two cores": ("real-site", "fastapi", "asgi"),
            "A small Flask page, 64 connections": ("overhead", "64-connections", "flask"),
            "A small FastAPI page, 64 connections": ("overhead", "64-connections", "fastapi"),
            "A small Flask page, one connection": ("shapes", "latency", "flask"),
            "A small FastAPI page, one connection": ("shapes", "latency", "fastapi"),
        },
    ),
    "chart-workloads": (
        "forebay with no sizing option, beside each peer's set-up",
        {
            "CPU-bound: requests a second": ("cpu", "4-clients", "wsgi"),
            "A 220 MB app: least memory, with all answered": ("memory", "512M", "wsgi"),
            "Blocking: least time to take in 300 sleepers": ("blocking", "burst", "wsgi"),
            "A distant database: requests a second": ("database-limit", "create-200ms", "wsgi"),
            "Django study, sync views: mean over its cases": ("database", _ALL_CASES, "wsgi"),
            "Django study, async views: mean over its cases": ("database", _ALL_CASES, "asgi"),
            "Isolation: lowest p99 of a light route in a flood": ("isolation", "flood", "wsgi"),
            "Overload, 5 times capacity: requests delivered": ("overload", "5x-1s", "wsgi"),
        },
    ),
    "chart-overhead": (
        "Requests a second on one core",
        {
            f"{app}, {count} connections": ("overhead", f"{count}-connections", app)
            for app in APPS
            for count in (64, 800)
        },
    ),
}


def publish(store: Store, root: Path, only: Collection[str] = ()) -> list[str]:
    """Return the names of the measured sections that no page has a marker for."""
    results = report.judged(store)
    if lacking := [name for name in only if name not in results]:
        raise BenchError(f"{store.folder} has no results for {', '.join(lacking)}")
    results = {name: own for name, own in results.items() if name in only or not only}
    first = store.sittings()[0]
    run = _describe_run(f"{first.started} UTC, {first.machine}", results, report.conditions(store))
    blocks = {"conditions": run, "misses": _list_misses(_misses(results))}
    for name, own in results.items():
        blocks[name] = f"{SECTIONS[name].description}\n\n{tables.brief(SECTIONS[name], own)}"
    pages = {root / page: (root / page).read_text(encoding="utf-8") for page in _PAGES}
    used = {name for text in pages.values() for name in _BLOCK.findall(text)}
    images = {name: root / "docs" / f"{name}.svg" for name in _CHARTS}
    # All are filled in before any is written, so that a bad marker changes nothing.
    files = {}
    for path, text in pages.items():
        files[path] = _fill(path, text, _amend(text, blocks | _links(images, path), results))
    if not used:
        raise BenchError(f"no marker such as {_OPENING}conditions --> is in {' or '.join(_PAGES)}")
    for name in used & images.keys():
        if all(section in results for section, *_ in _CHARTS[name][1].values()):
            files[images[name]] = _draw(name, results)
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
    return [name for name in results if name not in used]


def _amend(
    text: str, fresh: Mapping[str, str], results: Mapping[str, Sequence[Result]]
) -> dict[str, str]:
    """The page's blocks as they are, but for all that they say of these sections."""
    old = {
        block[1]: block[0].partition("-->")[2].removesuffix("<!-- /bench -->").strip()
        for block in _BLOCK.finditer(text)
    }
    blocks = {name: old.get(name) or "Not measured." for name in SECTIONS} | dict(fresh)
    runs = [fresh["conditions"]]
    for title, sections, conditions in _RUN.findall(old.get("conditions", "")):
        if left := [name for name in sections.split(", ") if name not in results]:
            runs.append(_describe_run(title, left, conditions))
    kept = [row for row in tables.parse(old.get("misses", "")) if row["Section"] not in results]
    return blocks | {"conditions": "\n".join(runs), "misses": _list_misses(kept + _misses(results))}


def _describe_run(title: str, sections: Collection[str], conditions: str) -> str:
    summary = f"{title}: {', '.join(sections)}"
    return f"<details><summary>{summary}</summary>\n\n{conditions}\n\n</details>"


def _fill(page: Path, text: str, blocks: Mapping[str, str]) -> str:
    for opening in re.finditer(_OPENING, text):
        block, line = _BLOCK.match(text, opening.start()), text.count("\n", 0, opening.start()) + 1
        if not block:
            raise BenchError(f"{page}:{line}: this marker has no <!-- /bench --> of its own")
        if block[1] not in blocks:
            raise BenchError(f"{page}:{line}: {block[1]!r} is not one of {', '.join(blocks)}")
    return _BLOCK.sub(
        lambda old: f"{_OPENING}{old[1]} -->\n\n{blocks[old[1]]}\n\n<!-- /bench -->", text
    )


def _links(images: Mapping[str, Path], page: Path) -> dict[str, str]:
    return {
        name: f"![{_CHARTS[name][0]}]({os.path.relpath(path, page.parent)})"
        for name, path in images.items()
    }


def _misses(results: Mapping[str, Sequence[Result]]) -> list[tables.Row]:
    return [
        {"Section": name, "Case": result.case, "App": result.app, "Mark": result.verdict}
        for name, own in results.items()
        for result in own
        if result.server == FOREBAY and result.verdict not in ("met", "")
    ]


def _list_misses(rows: Sequence[tables.Row]) -> str:
    return tables.markdown(rows) if rows else "forebay met every mark that was measured."


def _draw(name: str, results: Mapping[str, Sequence[Result]]) -> str:
    title, panels = _CHARTS[name]
    drawn = {}
    for heading, (section, case, app) in panels.items():
        own = [r for r in results.get(section, ()) if r.app == app and case in (r.case, _ALL_CASES)]
        if own:
            drawn[heading] = chart.bars(SECTIONS[section], own if case else _with_best_peer(own))
    return chart.draw(title, drawn)


def _with_best_peer(results: Sequence[Result]) -> list[Result]:
    """Each case has a peer that is tuned for it, and those share one bar."""
    best = {(r.case, r.figures.get("Best peer")) for r in results}
    peers = [replace(r, server="tuned for each") for r in results if (r.case, r.server) in best]
    compared = {peer.case for peer in peers}
    return [r for r in results if r.server == FOREBAY and r.case in compared] + peers


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.publish", description=__doc__)
    parser.add_argument("run", type=Path, metavar="DIR", help="a folder of bench/results")
    parser.add_argument("--into", type=Path, default=ROOT, help="a copy of the pages, to preview")
    parser.add_argument("--only", default="", metavar="NAME,...", help="sections, or groups")
    given = parser.parse_args()
    only = [name for word in given.only.split(",") if word for name in GROUPS.get(word, [word])]
    try:
        unused = publish(Store(given.run), given.into, only)
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    if unused:
        print(f"Measured, but with no marker: {', '.join(unused)}", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
