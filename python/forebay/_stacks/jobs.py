"""Finds the pool thread that is working to settle a future.

However a pool is built, its thread must keep the future at hand while the job runs. So the future
is looked for among the values in the pool's own frames, whatever they are called.
"""

from collections.abc import Iterator
from functools import cached_property
from types import FrameType

from forebay._introspect import attributes
from forebay._native import call_chains, locals_of
from forebay._stacks.frames import Frame, app_frames, thread_chain
from forebay._stacks.handoffs import is_future, is_pending

_POOL_FILES = ("/concurrent/futures/thread.py", "/asgiref/current_thread_executor.py")


class Jobs:
    """Looks through the threads once, so make a new one for each report."""

    def find(self, future: object) -> tuple[int, list[Frame]]:
        """The thread and its frames, of which there are none if no thread is working on it."""
        if (place := self._places.get(id(future))) is None:
            return 0, []
        ident, holder = place
        chain = thread_chain(ident)
        if holder not in chain:
            return ident, []
        frames = []
        for frame in chain[chain.index(holder) + 1 :]:
            # asgiref runs further jobs on a thread that waits in `async_to_sync`.
            if _runs_a_job(frame):
                break
            frames.append(Frame.of(frame))
        # The thread may have gone on to another request's job.
        is_current = is_pending(future) and any(held is future for held in _futures_in(holder))
        return ident, app_frames(frames) if is_current else []

    @cached_property
    def _places(self) -> dict[int, tuple[int, FrameType]]:
        return {
            id(future): (ident, frame)
            for ident, chain in call_chains().items()
            for frame in _pool_frames(chain)
            for future in _futures_in(frame)
        }


def _pool_frames(chain: list[FrameType]) -> Iterator[FrameType]:
    is_in_job = False
    for frame in chain:
        place = Frame.of(frame)
        if _runs_a_job(frame) or (place.is_anyio() and not is_in_job):
            yield frame
        is_in_job = is_in_job or not (place.is_stdlib() or place.is_anyio())


def _runs_a_job(frame: FrameType) -> bool:
    code = frame.f_code
    return (
        code.co_name == "run"
        and code.co_filename.endswith(_POOL_FILES)
        # Python 3.14's `WorkerContext.run` is a part of the job.
        and "task" not in code.co_varnames
    )


def _futures_in(frame: FrameType) -> list[object]:
    # It may keep the values alive, so it is used on no frame of the app's.
    values = list(locals_of(frame).values())
    return [value for value in values + attributes(*values) if is_future(value)]
