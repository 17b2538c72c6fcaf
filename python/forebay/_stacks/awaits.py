"""Walks from a suspended coroutine to the innermost thing that it awaits."""

import gc
import sys
from collections.abc import Sequence
from types import AsyncGeneratorType, CellType, CoroutineType, GeneratorType, MethodType
from typing import Any, NamedTuple

from forebay._introspect import attributes, class_attribute, is_a
from forebay._native import peek
from forebay._stacks.frames import FOREBAY, Frame

_MAX_DEPTH = 2000
_MAX_WRAPPERS = 3
# Its frames lie between the app's, where they would make a task pass for the server's own.
_CPU_HOOKS = FOREBAY + "_worker/cpu_hooks.py"
_RESUMABLE = (CoroutineType, GeneratorType, AsyncGeneratorType)


class Step(NamedTuple):
    frame: Frame
    values: list[Any]


def await_chain(awaitable: object) -> list[Step]:
    """Outermost first. It ends early at a coroutine that is running."""
    steps: list[Step] = []
    seen = set()
    while len(steps) < _MAX_DEPTH:
        coroutine = unwrap(awaitable)
        frame, awaitable = _position(coroutine)
        if frame is None or id(coroutine) in seen:
            break
        seen.add(id(coroutine))
        values = held_by(coroutine, frame)
        if frame.f_code.co_filename != _CPU_HOOKS:
            steps.append(Step(Frame.of(frame), values))
        if awaitable is None and type(coroutine) is GeneratorType:
            # It drives a coroutine by hand, as some tracers do.
            awaitable = next((value for value in values if type(value) is CoroutineType), None)
    return steps


def unwrap(awaitable: object) -> object:
    """Find the coroutine behind `anext`, `asend`, `__await__` or a tracer's proxy."""
    candidates = [awaitable]
    for _ in range(1 + _MAX_WRAPPERS):
        for candidate in candidates:
            if is_a(candidate, *_RESUMABLE):
                return candidate
        candidates = attributes(*filter(_is_wrapper, candidates))
    return None


def held_by(coroutine: object, frame: object) -> list[Any]:
    """The values in a suspended coroutine's variables and on its stack, without their names.

    Before Python 3.13, `f_locals` would overwrite what `locals()` gave the app, and keep the
    values alive after the app has dropped them.
    """
    values = []
    for value in gc.get_referents(coroutine if sys.version_info >= (3, 11) else frame):
        if type(value) is CellType:
            values += gc.get_referents(value)
        else:
            # A `with` block holds its manager as a bound method.
            values.append(value.__self__ if type(value) is MethodType else value)
    return values


def _is_wrapper(value: object) -> bool:
    """Whether it can be resumed. A future cannot, and what it holds is not part of this task."""
    return any(class_attribute(type(value), name)[0] is not None for name in ("__next__", "send"))


def _position(coroutine: object) -> Sequence[Any]:
    """Its frame, and what it awaits."""
    # What a running coroutine awaits is read from a stack that is in use, so it is never asked.
    if type(coroutine) is CoroutineType and not coroutine.cr_running:
        return peek([(coroutine, "cr_frame"), (coroutine, "cr_await")])
    if type(coroutine) is GeneratorType and not coroutine.gi_running:
        return peek([(coroutine, "gi_frame"), (coroutine, "gi_yieldfrom")])
    if type(coroutine) is AsyncGeneratorType:
        return peek([(coroutine, "ag_frame"), (coroutine, "ag_await")])
    return None, None
