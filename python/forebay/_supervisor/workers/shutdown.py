"""Sees a process out: the time that its work gets, and what is said of whatever is cut off."""

from collections import Counter
from collections.abc import Callable

from forebay._channel import Message
from forebay._supervisor.events import Events
from forebay._supervisor.front.process import Front
from forebay._supervisor.workers.app_process import AppProcess, State
from forebay._supervisor.workers.inspector import Stacks

# Even `--graceful-timeout 0` leaves a process that has no requests time for its `atexit`.
_LEAST_EXIT_TIME = 3.0
_CHECK = 1.0
_LAST_LOOK = 0.1


class Shutdown:
    """Work that the app began gets `graceful_timeout`, or any time if the worker is only spare."""

    def __init__(
        self,
        process: AppProcess,
        graceful_timeout: float,
        is_hurried: bool,
        front: Front,
        events: Events,
    ) -> None:
        self._process = process
        self._front = front
        self._events = events
        self._timeout = graceful_timeout
        # For all but the work: the lifespan's shutdown, the hooks and `atexit`.
        self._exit_time = max(graceful_timeout * (not is_hurried), _LEAST_EXIT_TIME)
        self._began_at = self._worked_at = events.now()
        process.set_deadline(min(_CHECK, graceful_timeout), self._check)

    def _check(self) -> None:
        if self._process.is_spare:
            self._began_at = self._events.now()
        is_late = (
            not self._process.is_spare and self._events.now() >= self._began_at + self._timeout
        )
        self._process.inspector.query(
            "work", lambda work: self._handle_work(work, is_late), gives_up=is_late
        )

    def _handle_work(self, work: Message | None, is_late: bool) -> None:
        process, now = self._process, self._events.now()
        if process.state is not State.LEAVING or process.has_exited:
            return
        has_work = bool(work["kinds"]) if work else process.is_spare and not process.is_template
        if work and has_work and is_late:
            report_cut_work(self._front, process, work)
            self._exit_time = _LEAST_EXIT_TIME
            process.set_deadline(_LEAST_EXIT_TIME, self._kill)
            return
        if has_work:
            self._worked_at = now
        waits = [self._worked_at + self._exit_time - now]
        if waits[0] <= 0:
            self._kill()
        else:
            waits += [wait for wait in [self._began_at + self._timeout - now] if wait > 0]
            process.set_deadline(min(_CHECK, *waits), self._check)

    def _kill(self) -> None:
        process = self._process

        def kill(stacks: Stacks) -> None:
            if process.state is State.LEAVING and not process.has_exited:
                text = f"killing process {process.pid}, which has not exited "
                text += f"{self._exit_time:g}s after it was told"
                self._front.log("warning", f"{text}\n{stacks.general or ''}")
                process.kill()

        process.inspector.ask([], kill, _LAST_LOOK)


def give_up_work(
    front: Front, process: AppProcess, patience: float, on_done: Callable[[str], None]
) -> None:
    """The callback gets what was cut off, in words, or nothing."""

    def handle(work: Message | None) -> None:
        on_done(report_cut_work(front, process, work) if work and work["kinds"] else "")

    process.inspector.query("work", handle, patience, gives_up=True)


def report_cut_work(front: Front, process: AppProcess, work: Message) -> str:
    for kind, count in Counter[str](work["kinds"]).items():
        front.count("cut_off", kind, count)
    count, names = len(work["kinds"]), ", ".join(work["names"])
    more = f" and {count - len(work['names'])} more" * (count > len(work["names"]))
    text = f"cut off {count} of the app's jobs in worker {process.pid} at --graceful-timeout"
    front.log_decision(text, "warning", f": {names}{more}")
    return f"{text}: {names}{more}"
