"""The stacks of greenlets."""

import gc
from collections import Counter
from collections.abc import Mapping, Sequence

from greenlet import greenlet

from forebay._introspect import is_a
from forebay._stacks.frames import (
    Frame,
    app_frames,
    frame_of,
    stack_at,
    thread_chain,
    thread_frames,
)
from forebay._stacks.text import STACK_SIZE, Writer
from forebay._stacks.threads import busy_threads
from forebay._unpatched import sleep

# A greenlet that keeps the thread for this long is blocking the hub.
_BLOCKED = 0.2
_LOOKS = 20
_MAX_STACKS = 5


def greenlet_stacks(runners: Mapping[int, greenlet], hub: greenlet, thread: int) -> dict[int, str]:
    """If the hub is blocked, this takes a fifth of a second."""
    try:
        blocker = _find_blocker(hub, thread) if runners else []
        writer = Writer()
        stacks = {key: _describe(each, thread, blocker, writer) for key, each in runners.items()}
    except Exception:
        return {}
    return {key: stack for key, stack in stacks.items() if stack}


def busy_greenlets(hub: greenlet) -> str:
    """The suspended greenlets that are in the app's code, or the threads if one is running."""
    try:
        if frame_of(hub, "gr_frame") is not None:
            return busy_threads()
        # The main one may be frozen, which hides it from the collector.
        found = [hub.parent, *(each for each in gc.get_objects() if is_a(each, greenlet))]
        frames = (frame_of(each, "gr_frame") for each in dict.fromkeys(found) if each)
        stacks = (tuple(app_frames(stack_at(frame))) for frame in frames)
        shown = list(Counter(filter(None, stacks)).items())[:_MAX_STACKS]
        writer, size = Writer(), STACK_SIZE // 2
        parts = [f"{_label(count)}:\n{writer.stack(stack, size)}" for stack, count in shown]
        return "\n".join(parts) or busy_threads()
    except Exception:
        return ""


def _label(count: int) -> str:
    return "A greenlet" if count == 1 else f"{count} greenlets"


def _find_blocker(hub: greenlet, thread: int) -> list[Frame]:
    # The thread's oldest frame tells which greenlet is running, and that one has no `gr_frame`.
    def oldest_frame() -> Sequence[object]:
        return thread_chain(thread)[:1]

    first = oldest_frame()
    for _ in range(_LOOKS):
        if frame_of(hub, "gr_frame") is None or oldest_frame() != first:
            return []
        sleep(_BLOCKED / _LOOKS)
    return thread_frames(thread)


def _describe(runner: greenlet, thread: int, blocker: list[Frame], writer: Writer) -> str:
    if runner.dead:
        return ""
    if (frame := frame_of(runner, "gr_frame")) is None:
        own = writer.stack(thread_frames(thread))
        return f"This request blocks gevent's hub:\n{own}" if blocker else own
    frames = app_frames(stack_at(frame))
    if not blocker:
        return writer.stack(frames)
    own = writer.stack(frames, STACK_SIZE // 2)
    where = writer.stack(blocker, STACK_SIZE // 2)
    return f"{own}\ngevent's hub is blocked at:\n{where}".lstrip("\n")
