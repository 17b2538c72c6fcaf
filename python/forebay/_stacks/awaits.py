"""Walks from a suspended coroutine to the innermost thing that it awaits."""

from collections.abc import Iterable
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any, NamedTuple

from forebay._stacks.frames import Frame
from forebay._stacks.peek import attributes, has_method, held_by, is_a

_MAX_DEPTH = 2000
_MAX_WRAPPERS = 3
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
        steps.append(Step(Frame.of(frame), values))
        if awaitable is None and type(coroutine) is GeneratorType:
            # It drives a coroutine by hand, as the step timer does.
            awaitable = next((value for value in values if type(value) is CoroutineType), None)
    return steps


def unwrap(awaitable: object) -> object:
    """Find the coroutine behind `anext`, `asend`, `__await__` or a tracer's proxy."""
    candidates = [awaitable]
    for _ in range(_MAX_WRAPPERS):
        if (found := _first_resumable(candidates)) is not None:
            return found
        candidates = attributes(*filter(_is_wrapper, candidates))
    return _first_resumable(candidates)


def _first_resumable(values: Iterable[object]) -> object:
    return next((value for value in values if is_a(value, *_RESUMABLE)), None)


def _is_wrapper(value: object) -> bool:
    """Whether it can be resumed. A future cannot, and what it holds is not part of this task."""
    return has_method(value, "__next__") or has_method(value, "send")


def _position(coroutine: object) -> tuple[FrameType | None, object]:
    # What a running coroutine awaits is read from a stack that is in use, so it is never asked.
    if type(coroutine) is CoroutineType and not coroutine.cr_running:
        return coroutine.cr_frame, coroutine.cr_await
    if type(coroutine) is GeneratorType and not coroutine.gi_running:
        return coroutine.gi_frame, coroutine.gi_yieldfrom
    if type(coroutine) is AsyncGeneratorType:
        return coroutine.ag_frame, coroutine.ag_await
    return None, None
