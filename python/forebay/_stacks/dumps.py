"""Turns what `faulthandler` wrote into stacks like the others."""

import re
import sys
from collections import Counter

from forebay._stacks.frames import Frame, app_frames
from forebay._stacks.text import STACK_SIZE, Writer

_MAX_DUMP = 1 << 20
_MAX_LINE = 12_000
_MAX_OTHERS = 4
_FATAL = "Fatal Python error: "
# Since Python 3.14 the thread's name follows its number.
_HEADING = re.compile(
    r"(?:(Current thread|Thread) (0x[0-9a-f]+)(?: \[.*\])?|Stack) \(most recent call first\):"
)
_FRAME = re.compile(r'  File "(.*)", line (\d{1,9}|\?\?\?) in (.+)')
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")
_WAITING_FILES = ("/threading.py", "/selectors.py", "/queue.py")


class _Dump:
    def __init__(self, is_fatal: bool = False) -> None:
        self.is_fatal = is_fatal
        self.current: str | None = None
        # Innermost first, as they are written.
        self.threads: dict[str, list[Frame]] = {}


def format_dump(raw: bytes) -> str | None:
    """The current thread, then a few others that are in the app's code. None if none is."""
    try:
        return _describe(_parse_last(raw[-_MAX_DUMP:].decode("ascii", "replace"))) or None
    except Exception:
        return None


def _parse_last(text: str) -> _Dump:
    """A file may hold several dumps, of which only the last says how things stand."""
    dump = _Dump()
    frames: list[Frame] = []
    # What follows the last newline was cut off.
    for line in text.split("\n")[:-1]:
        if len(line) > _MAX_LINE:
            continue
        if found := _FRAME.fullmatch(line):
            number = int(found[2]) if found[2].isdigit() else None
            frames.append(Frame(_unescape(found[1]), number, _unescape(found[3])))
        elif _FATAL in line:
            dump, frames = _Dump(is_fatal=True), []
        elif found := _HEADING.fullmatch(line.lstrip("\0")):
            ident = found[2] or ""
            # A thread that is being started has its starter's number, and no dump follows a crash.
            if ident in dump.threads and not dump.is_fatal:
                dump = _Dump()
            frames = dump.threads[ident] = []
            if found[1] != "Thread":
                dump.current = ident
        elif not line.startswith("  "):
            frames = []
    return dump


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(min(int(found[1][1:], 16), sys.maxunicode)), text)


def _describe(dump: _Dump) -> str:
    stacks = {ident: tuple(app_frames(frames[::-1])) for ident, frames in dump.threads.items()}
    current = stacks.get(dump.current, ()) if dump.current is not None else ()
    counts = Counter(stack for stack in stacks.values() if stack)
    # A thread that waits for a lock or a socket is seldom the cause.
    order = sorted(counts, key=lambda s: (s != current, s[-1].file.endswith(_WAITING_FILES)))
    shown = order[: 1 + _MAX_OTHERS]

    writer = Writer()
    if len(shown) == 1 and counts[shown[0]] == 1 and (current or not dump.is_fatal):
        return writer.stack(shown[0])
    parts = []
    for index, stack in enumerate(shown):
        label = _label(counts[stack], dump.is_fatal, stack == current)
        parts.append(f"{label}:\n{writer.stack(stack, STACK_SIZE // (3 if index else 1))}")
    if rest := sum(counts[stack] for stack in order[len(shown) :]):
        parts.append(f"[Threads left out: {rest}]")
    return "\n".join(parts)


def _label(count: int, is_fatal: bool, is_current: bool) -> str:
    if not is_fatal:
        # The current thread is only the one that the signal happened to reach.
        return "A thread" if count == 1 else f"{count} threads"
    if is_current:
        return "The thread that crashed" + (f", and {count - 1} more" if count > 1 else "")
    return "Another thread" if count == 1 else f"{count} other threads"
