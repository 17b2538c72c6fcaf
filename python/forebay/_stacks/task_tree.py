"""Follows one request from its task, through child tasks and threads, to where its work is."""

from collections import Counter
from types import CoroutineType
from typing import NamedTuple

from forebay._introspect import field
from forebay._stacks.awaits import Step, await_chain, unwrap
from forebay._stacks.frames import Frame, app_frames, frame_of, thread_chain, thread_frames
from forebay._stacks.handoffs import asgiref_thread, handoffs, is_job, is_task
from forebay._stacks.jobs import Jobs
from forebay._stacks.text import Entry, is_own, shorten

_MAX_FOLLOWED = 100
_MAX_BRANCHES = 3
_BRANCH_LENGTH = 8
_ATTEMPTS = 3


class TaskStack(NamedTuple):
    entries: tuple[Entry, ...] = ()
    # It ends in the code that the loop's thread is running.
    is_running: bool = False
    # It ends in the server's `receive`, as a framework's watch for a disconnect does.
    is_listening: bool = False


class TaskWalker:
    """For one request."""

    def __init__(self, loop_thread: int, jobs: Jobs) -> None:
        self._loop_thread = loop_thread
        self._jobs = jobs
        self._followed: dict[int, object] = {}
        # Those that are running its jobs.
        self.threads: set[int] = set()

    def follow(self, task: object) -> TaskStack:
        self._followed[id(task)] = task
        coroutine = unwrap(field(task, "_coro"))
        # The loop goes on, so a task may start or stop running between two looks.
        for _ in range(_ATTEMPTS):
            if (frames := self._live_frames(coroutine)) is not None:
                return TaskStack(tuple(frames), is_running=True)
            if steps := await_chain(coroutine):
                return self._follow_suspended(task, steps)
        return TaskStack()

    def _live_frames(self, coroutine: object) -> list[Frame] | None:
        if type(coroutine) is not CoroutineType or not coroutine.cr_running:
            return None
        root = frame_of(coroutine, "cr_frame")
        chain = thread_chain(self._loop_thread)
        if root is None or root not in chain:
            return None
        return app_frames([Frame.of(frame) for frame in chain[chain.index(root) :]])

    def _follow_suspended(self, task: object, steps: list[Step]) -> TaskStack:
        frames = [step.frame for step in steps]
        entries: list[Entry] = [*app_frames(frames)]
        jobs, children = [], []
        for other in handoffs(task, steps):
            if len(self._followed) >= _MAX_FOLLOWED:
                break
            if id(other) in self._followed:
                continue
            if is_task(other):
                children.append(self.follow(other))
            elif (job := self._follow_job(other, steps)).entries:
                self._followed[id(other)] = other
                jobs.append(job)

        if running := next((child for child in children if child.is_running), None):
            entries += [*_branches(jobs, "thread"), *_branches([running], "child task")]
            return TaskStack(tuple(entries), is_running=True)
        working = [child for child in children if child.entries and not child.is_listening]
        shown = working or [child for child in children if any(map(is_own, child.entries))]
        entries += [*_branches(jobs, "thread"), *_branches(shown, "child task")]
        is_receiving = any(frame.is_forebay() and frame.function == "receive" for frame in frames)
        return TaskStack(tuple(entries), is_listening=is_receiving and not jobs and not working)

    def _follow_job(self, future: object, steps: list[Step]) -> TaskStack:
        if not is_job(future) or field(future, "_state") != "PENDING":
            thread, frames = self._jobs.find(future)
            if frames:
                self.threads.add(thread)
            return TaskStack(tuple(frames))
        if (ident := asgiref_thread(steps)) is None:
            return TaskStack(("[Not started: the pool is busy]",))
        ahead = thread_frames(ident)
        return TaskStack(("[Not started: the pool is busy with this]", *ahead))


def _branches(stacks: list[TaskStack], noun: str) -> list[Entry]:
    counts = Counter(stack.entries for stack in stacks if stack.entries)
    entries: list[Entry] = []
    for branch, count in counts.most_common(_MAX_BRANCHES):
        entries.append(f"In a {noun}:" if count == 1 else f"In {count} {noun}s:")
        entries += branch if len(counts) == 1 else shorten(branch, _BRANCH_LENGTH)
    if len(counts) > _MAX_BRANCHES:
        entries.append(f"[Other {noun}s left out]")
    return entries
