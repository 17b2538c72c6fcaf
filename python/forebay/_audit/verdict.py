"""What the findings mean for the plan. An explicit setting wins over them."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from forebay._audit.finding import Finding, of_kind
from forebay._gil import STARTS_OFF
from forebay._native import LINUX_CALLS
from forebay._settings import Interface, Settings
from forebay._sizing.bounds import Bounds, choose_bounds
from forebay._sizing.budget import explain_no_room_for_template

_ALLOW_PROCESSES = "if each process may have its own, give --workers auto"
_MOVE_ASIDE = "to run background work once beside many workers, move it to a [[process]]"
_ALLOW_THREADS = "if it is safe on threads, give --threads auto"
_GIL_IS_OFF = "the GIL is off, so a worker's threads run in parallel"
_KEEP_GIL_OFF = "if that is safe without it, start forebay with PYTHON_GIL=0"
_UNNAMED = "the audit has a finding (forebay status names it)"


class Verdict(NamedTuple):
    bounds: Bounds
    is_preloaded: bool
    preload_reason: str
    has_fork_findings: bool
    # A worker must have gone before its successor starts.
    is_exclusive: bool
    # Why there is one process, and why one request at a time, each with the way out.
    one_process: str | None
    one_at_a_time: str | None
    # Findings that a setting goes against.
    overruled: tuple[str, ...]
    findings: tuple[Finding, ...]

    @property
    def gil_is_back(self) -> str | None:
        against = of_kind(self.findings, "GIL")
        return f"the GIL is back on, as {_name(against)}; {_KEEP_GIL_OFF}" if against else None

    @property
    def gil(self) -> str | None:
        """On free-threaded Python, whether it is off, and if not, why."""
        return self.gil_is_back or (_GIL_IS_OFF if STARTS_OFF else None)

    @property
    def cannot_overlap(self) -> bool:
        """Forks of one template share what it holds, and further workers are the user's choice."""
        return self.is_exclusive and not self.is_preloaded and self.bounds.max_workers == 1

    def describe_preload(self) -> str:
        return f"{'preloaded' if self.is_preloaded else 'not preloaded'}, as {self.preload_reason}"

    @property
    def sentences(self) -> list[str]:
        """All that follows from the findings."""
        forks = [self.describe_preload()]
        limits = filter(None, (self.one_process, self.one_at_a_time, self.gil_is_back))
        return [*limits, *forks * self.has_fork_findings, *self.overruled]

    def without_code(self, sentence: str) -> str:
        """For the admin port. Not only a finding's place, but its text too, may name a file."""
        longest_first = sorted(map(str, self.findings), key=len, reverse=True)
        one = f"(?:{'|'.join(map(re.escape, longest_first))})"
        return (
            re.sub(f"{one}(?:, (?:and )?{one})*", _UNNAMED, sentence) if self.findings else sentence
        )

    @property
    def remarks(self) -> list[str]:
        remarks = (self.one_process, self.one_at_a_time, self.bounds.reason, self.gil)
        return list(filter(None, remarks))


def decide(
    settings: Settings,
    interface: Interface,
    findings: Sequence[Finding],
    app_size: int,
    has_forked: bool = False,
) -> Verdict:
    overruled = []
    is_chosen = settings.workers is not None or (settings.web_concurrency or 1) > 1
    allows_several = is_chosen and choose_bounds(settings, interface).max_workers != 1
    is_preloaded, preload_reason = _decide_preload(settings, findings, app_size)
    is_lone_keeper = of_kind(findings, "state", "no overlap") and not allows_several
    if is_preloaded and is_lone_keeper and not (settings.preload or has_forked):
        # A fork would go back to the state of the import, and so would the template's `atexit`.
        is_preloaded, preload_reason = False, "its one worker must load its own state"

    one_process = None
    against = of_kind(findings, "state", "exclusive", "no overlap")
    against += [] if is_preloaded else of_kind(findings, "one import")
    if against and allows_several:
        option = "WEB_CONCURRENCY" if settings.workers is None else _source(settings, "workers")
        overruled.append(f"{option} allows several processes, although {_name(against)}")
    elif against and not is_chosen:
        ways = [_MOVE_ASIDE] * any(it.is_background for it in against) + [_ALLOW_PROCESSES]
        one_process = f"one process, as {_name(against)}; {'; '.join(ways)}"

    one_at_a_time = None
    one_thread: Literal["requests", "streams too"] | None = None
    against = of_kind(findings, "main thread", "main thread in a stream", "shared data")
    if interface != "wsgi":
        against = []
    if against and settings.threads not in (None, 1, (1, 1)):
        overruled.append(
            f"{_source(settings, 'threads')} allows threads, although {_name(against)}"
        )
    elif against and settings.threads is None and not isinstance(settings.workers, int):
        one_thread = "streams too" if of_kind(against, "main thread in a stream") else "requests"
        one_at_a_time = (
            f"one request at a time in each process, as {_name(against)}; {_ALLOW_THREADS}"
        )

    bounds = choose_bounds(settings, interface, bool(one_process), one_thread)
    is_exclusive = bool(
        of_kind(findings, "exclusive") or (of_kind(findings, "no overlap") and not allows_several)
    )
    return Verdict(
        bounds,
        is_preloaded,
        preload_reason,
        bool(of_kind(findings, "no fork", "exclusive")),
        is_exclusive,
        one_process,
        one_at_a_time,
        tuple(overruled),
        tuple(findings),
    )


def _decide_preload(
    settings: Settings, findings: Sequence[Finding], app_size: int
) -> tuple[bool, str]:
    if settings.preload is False:
        is_flag = _source(settings, "preload").startswith("--")
        return False, "--no-preload was given" if is_flag else "the settings turn it off"
    against = of_kind(findings, "no fork", "exclusive")
    if settings.preload:
        return True, "--preload was given" + (f", although {_name(against)}" if against else "")
    if against:
        return False, f"{_name(against)}; if forks may share that, give --preload"
    # Its system libraries crash in a fork, and what they have started cannot be seen.
    if not LINUX_CALLS:
        return False, "forks are not safe on macOS"
    # Several workers that must run take less memory if they are forked.
    if settings.min_workers == 1 and (why := explain_no_room_for_template(settings, app_size)):
        return False, why
    return True, "the app is safe to fork"


def _source(settings: Settings, option: str) -> str:
    return settings.sources.get(option, f"--{option}")


def _name(findings: Sequence[Finding]) -> str:
    *first, last = dict.fromkeys(map(str, findings))
    return f"{', '.join(first)}, and {last}" if first else last
