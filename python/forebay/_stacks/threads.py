"""The stacks of this process's threads."""

import threading

from forebay._introspect import field
from forebay._native import call_chains
from forebay._stacks.frames import Frame, app_frames, stack_of, thread_frames
from forebay._stacks.text import STACK_SIZE, Writer, printable
from forebay._unpatched import get_ident

_MAX_STACKS = 5
_MAX_NAMES = 3
_MAX_NAME = 60


def thread_stack(ident: int) -> str | None:
    """None if there is no such thread, or it is not in the app's code."""
    try:
        return Writer().stack(thread_frames(ident)) or None
    except Exception:
        return None


def busy_threads() -> str:
    """The labelled stacks of the threads that are in the app's code. Empty if none is."""
    try:
        groups = list(_names_by_stack().items())
        writer, shown = Writer(), groups[:_MAX_STACKS]
        size = min(STACK_SIZE, 2 * STACK_SIZE // max(len(shown), 1))
        parts = [f"{_label(names)}:\n{writer.stack(stack, size)}" for stack, names in shown]
        if rest := sum(len(names) for _, names in groups[_MAX_STACKS:]):
            parts.append(f"[Threads left out: {rest}]")
        return "\n".join(parts)
    except Exception:
        return ""


def _names_by_stack() -> dict[tuple[Frame, ...], list[str]]:
    stacks = {ident: app_frames(stack_of(chain)) for ident, chain in call_chains().items()}
    stacks.pop(get_ident(), None)
    # `threading.enumerate` takes a lock, which a stuck thread may hold.
    threads = field(threading, "_active").copy()
    names: dict[tuple[Frame, ...], list[str]] = {}
    # Daemons come last, as they do not keep a process from exiting.
    for ident in sorted(stacks, key=lambda ident: field(threads.get(ident), "_daemonic") is True):
        if stacks[ident]:
            name = field(threads.get(ident), "_name")
            label = printable(name, _MAX_NAME) if type(name) is str else str(ident)
            names.setdefault(tuple(stacks[ident]), []).append(label)
    return names


def _label(names: list[str]) -> str:
    if len(names) == 1:
        return f"Thread {names[0]}"
    more = ", ..." if len(names) > _MAX_NAMES else ""
    return f"{len(names)} threads ({', '.join(sorted(names)[:_MAX_NAMES])}{more})"
