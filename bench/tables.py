"""Turn a section's results into Markdown: in full, or in brief for the docs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median

from .result import Result
from .section import Section
from .servers import FOREBAY, SERVERS
from .workloads import APPS

Row = dict[str, str]
_LAST = ("Late ms", "Ratio", "Best peer", "Mark")


def judge(section: Section, results: Sequence[Result]) -> list[Result]:
    """Put the results in order, and hold forebay's against the best peer of the same case."""

    def position(result: Result) -> tuple[int, ...]:
        case, app = [*section.cases].index(result.case), [*APPS].index(result.app)
        return case, app, result.round, [*SERVERS].index(result.server)

    return [_against_peers(section, result, results) for result in sorted(results, key=position)]


def full(results: Sequence[Result]) -> str:
    """One row for each round: a mark that was missed once is not averaged away."""
    return markdown(
        _labels(result) | {"Server": result.server} | _figures(result) | {"Mark": result.verdict}
        for result in results
    )


def brief(section: Section, results: Sequence[Result]) -> str:
    """The headline figures: a column for each, or for each server if there are peers."""
    has_peers = any(result.server != FOREBAY for result in results)
    if section.has_a_row_for_each_server or not (section.summarise or has_peers):
        return markdown(
            _labels(result)
            | {"Server": result.server if has_peers else ""}
            | _headline(section, result)
            | {"Mark": result.verdict}
            for result in results
        )
    caption = f"Each entry is: {'; '.join(section.headline)}.\n\n"
    if section.summarise:
        return caption + markdown(section.summarise(results))
    rows: dict[tuple[str, str, int], Row] = {}
    for result in results:
        row = rows.setdefault((result.case, result.app, result.round), _labels(result))
        entry = "; ".join(_headline(section, result).values()) or result.verdict
        if result.figures.get("Failed", "0") != "0":
            entry += f"; {result.figures['Failed']} failed"
        row[result.server] = f"**{entry}**" if result.missed else entry
        if result.server == FOREBAY:
            row["Mark"] = result.verdict
    return caption + markdown(rows.values())


def markdown(rows: Iterable[Row]) -> str:
    """Columns are padded, so that the table also reads well in a terminal."""
    body = list(rows)
    heading = {column: column for row in body for column, text in row.items() if text}
    heading |= {column: heading.pop(column) for column in _LAST if column in heading}
    widths = {name: max(len(row.get(name, "")) for row in (heading, *body)) for name in heading}
    rule = {name: "-" * width for name, width in widths.items()}
    return "\n".join(
        "| " + " | ".join(row.get(name, "").ljust(width) for name, width in widths.items()) + " |"
        for row in (heading, rule, *body)
    )


def parse(text: str) -> list[Row]:
    """The rows of a table that `markdown` wrote."""
    lines = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("|")]
    cells = [[cell.strip() for cell in line] for line in lines]
    return [dict(zip(cells[0], row, strict=True)) for row in cells[2:]]


def _against_peers(section: Section, ours: Result, results: Sequence[Result]) -> Result:
    case = section.cases[ours.case]
    if ours.server != FOREBAY or ours.score is None or case.together:
        return ours
    scores: dict[str, list[float]] = {}
    others = [
        r for r in results if (r.case, r.app) == (ours.case, ours.app) and r.server != FOREBAY
    ]
    for other in others:
        if other.score:
            scores.setdefault(other.server, []).append(other.score)
    if not scores and others and all(other.forfeit for other in others):
        return replace(ours, figures=ours.figures | {"Ratio": f"peer {others[0].forfeit}"})
    if not scores:
        return replace(ours, withheld="no peer has a figure") if case.ratio_mark else ours
    peers = {median(own): server for server, own in scores.items()}
    best = section.best(peers)
    ratio, marks = ours.score / best, dict(ours.marks)
    if case.ratio_mark:
        marks["ratio"] = section.best(ratio, case.ratio_mark) == ratio
    figures = ours.figures | {"Ratio": f"{ratio:.2f}", "Best peer": peers[best]}
    return replace(ours, figures=figures, marks=marks)


def _labels(result: Result) -> Row:
    return {"Case": result.case, "App": result.app}


def _headline(section: Section, result: Result) -> Row:
    return {name: result.figures[name] for name in section.headline if name in result.figures}


def _figures(result: Result) -> Row:
    if not result.reports:
        return result.figures
    late_ms = max(report.most_late_ms for report in result.reports)
    return result.figures | {"Late ms": f"{late_ms:.0f}"}
