"""A reason for which the app may not have several processes, threads or a fork."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

Kind = Literal[
    # It keeps state, or runs background work: one process.
    "state",
    # It holds what only one process can: one process, not forked, and gone before the next starts.
    "exclusive",
    # It saves or removes data as it starts or ends: one process, gone before the next starts.
    "no overlap",
    # It needs the main thread: one request at a time.
    "main thread",
    # The same, in a generator: even an open stream stays on the main thread.
    "main thread in a stream",
    # It keeps a request's data where another can see it: one request at a time.
    "shared data",
    # The import left something that must not be shared: each worker imports.
    "no fork",
    # The import made something that a second import would make differently: a fork, or one process.
    "one import",
    # It imports an extension that turns free-threaded Python's GIL on.
    "GIL",
]

# Of each kind. One is enough to decide, and a few more show how much there is to mend.
MOST_FINDINGS = 8
_MAX_TEXT = 200


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Finding(NamedTuple):
    kind: Kind
    place: Place
    # What the code there does, such as "keeps state in CARTS". It names things, and shows no value.
    text: str
    # It is a scheduler or a loop, which could run beside the workers instead.
    is_background: bool = False

    def __str__(self) -> str:
        whole = f"{self.place} {self.text[:_MAX_TEXT]}"
        return "".join(it if it.isprintable() else repr(it)[1:-1] for it in whole)

    @classmethod
    def from_json(cls, data: Sequence[Any]) -> "Finding":
        kind, place, *rest = data
        return cls(kind, Place(*place), *rest)


def of_kind(findings: Iterable[Finding], *kinds: Kind) -> list[Finding]:
    return [finding for finding in findings if finding.kind in kinds]


def shortlist(findings: Iterable[Finding]) -> list[Finding]:
    """The first few of each kind, with none that says the same of one file twice."""
    kept: dict[Kind, dict[tuple[str, str], Finding]] = {}
    for finding in findings:
        if len(others := kept.setdefault(finding.kind, {})) < MOST_FINDINGS:
            others.setdefault((finding.place.file, finding.text), finding)
    return [finding for others in kept.values() for finding in others.values()]
