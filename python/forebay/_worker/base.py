"""A worker's life, whatever its interface.

It ends in this order: its requests, the app's handler for SIGTERM, the lifespan, the exit hooks,
the threads that Python waits for, and `atexit`. The work that requests began is waited for before
the lifespan or, with none, after the hooks.

The worker sets no deadline for any of it. The supervisor does, and then tells it to give up.
"""

import io
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from forebay import _databases, _native
from forebay._app import Hooks
from forebay._app.server_loggers import change_level
from forebay._assignment import Assignment
from forebay._audit.audit import Audit
from forebay._audit.libraries import HOUSEKEEPERS
from forebay._audit.running import Work
from forebay._channel import Channel, Message
from forebay._errors import ForebayError
from forebay._gil import gil
from forebay._profile.sampler import Sampler
from forebay._settings import Settings
from forebay._sizing.budget import cpu_budget
from forebay._stacks.threads import busy_threads
from forebay._unpatched import Latch, allocate_lock, sleep
from forebay._worker.control import Control
from forebay._worker.exits import awaited_threads, dismiss_pools, exit_despite_threads
from forebay._worker.inspection import InspectionThread
from forebay._worker.termination import run_apps_handler

_FIRST_PAUSE = 0.002
_LONGEST_PAUSE = 0.1
# After this long, the log says what the worker is waiting for.
_PATIENCE = 1.0
_MOST_NAMED = 20


class Ends(NamedTuple):
    """The descriptors that tie a process to the supervisor."""

    channel: int
    lifeline: int
    inspection: int
    dump: int


class Worker(ABC):
    def __init__(
        self, app: Callable[..., Any], hooks: Hooks, settings: Settings, audit: Audit
    ) -> None:
        self.app = app
        self.settings = settings
        self.audit = audit
        self.loop: Any = None
        # Once it has requests to look at.
        self.sampler: Sampler | None = None
        # The supervisor has said not to wait for requests that are still running.
        self.is_abandoned = False
        # Nor for anything else.
        self._has_given_up = False
        self._hooks = hooks
        # What was running before any request, and so runs for as long as the worker does.
        self._residents: dict[Hashable, Work] = {}
        # Threads that are stuck with the requests that were abandoned.
        self.written_off: set[Hashable] = set()
        self._is_exiting = False

    def run(self, channel: Channel, ends: Ends, assignment: Assignment) -> None:
        _native.name_process("forebay-worker")
        # Threads that share a GIL gain nothing from many.
        _native.limit_arenas(1 + (math.ceil(cpu_budget(self.settings)) if gil.is_off else 1))
        for descriptor in ends:
            _native.keep_from_children(descriptor)
        # Under a pipe, an app's prints would otherwise come late, and be lost in a crash.
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.closed:
            sys.stdout.reconfigure(line_buffering=True)
        self.assignment = assignment
        self._retune(assignment.tuning)
        control = self.control = Control(channel)
        _databases.process.log = control.log
        self._exiting = allocate_lock()
        self.requests_over = Latch()
        questions = Channel(ends.inspection)
        self.inspection = InspectionThread(questions, ends.dump, self._answer, self._abandon)
        self.inspection.start()
        gil.on_enabled = self._handle_gil
        try:
            self._hooks.extension.on_worker_start(assignment.number, control.log)
            self._hooks.post_fork()
            self.serve(control)
        except ForebayError as error:
            control.fail(error)
        else:
            self._exit()

    @abstractmethod
    def serve(self, control: Control) -> None:
        """Run requests until the front has no more, between `begin_serving` and `end_serving`."""

    @abstractmethod
    def find_stacks(self, requests: Sequence[int]) -> dict[int, str]:
        """It is called on another thread, as are the next two."""

    def find_other_stacks(self) -> str:
        """What may be holding the worker up, when no request is."""
        return busy_threads()

    @abstractmethod
    def end_requests(self) -> bool:
        """Give them a moment, and return whether `serve` can now go on to its end."""

    def pause(self, seconds: float) -> None:
        """On the main thread, while the app's work goes on."""
        sleep(seconds)

    def begin_serving(self) -> None:
        # A hook or the lifespan may have set a handler, which a signal to the group must not run.
        _native.ignore_stop_signals()
        self._residents = {work.key: work for work in self.audit.find_work(self.loop)}
        self.audit.begin_serving()
        _databases.begin_serving()

    def end_serving(self) -> None:
        self.requests_over.set()
        run_apps_handler(self.control)

    def _find_unfinished(self) -> list[Work]:
        if self._is_exiting:
            work = [Work("thread", it.name, it.ident) for it in awaited_threads()]
        else:
            work = [it for it in self._find_work() if not self._is_resident(it)]
        return [it for it in work if it.key not in self.written_off]

    def _is_resident(self, work: Work) -> bool:
        """One that takes jobs from a queue is waited for while it has any."""
        first = self._residents.get(work.key)
        if first is None or first.subject is not work.subject:
            return False
        return work.awaits_queue or not first.awaits_queue

    def _find_work(self) -> list[Work]:
        return [it for it in self.audit.find_work(self.loop) if it.package not in HOUSEKEEPERS]

    def wait_for_work(self, pause: Callable[[float], None]) -> None:
        waited, seconds = 0.0, _FIRST_PAUSE
        while not self._has_given_up and (unfinished := self._find_unfinished()):
            if waited < _PATIENCE <= waited + seconds:
                names = ", ".join(map(str, unfinished[:_MOST_NAMED]))
                self.control.log(
                    "info", f"a worker that is to exit is waiting for the app's {names}"
                )
            try:
                pause(seconds)
            except BaseException as error:
                self.control.report("a signal handler", error)
            waited, seconds = waited + seconds, min(2 * seconds, _LONGEST_PAUSE)

    def _answer(self, question: Message) -> Message:
        match question["type"]:
            case "stacks":
                requests = question["requests"]
                general = None if requests else self.find_other_stacks()
                return {"by_request": list(self.find_stacks(requests).items()), "general": general}
            case "changes":
                return {"findings": self.audit.find_changes()}
            case "profile":
                return self.sampler.collect(question["is_last"]) if self.sampler else {}
            case "retune":
                self._retune(question["tuning"])
                return {}
            case "background":
                return {"has_work": bool(self._find_work())}
        unfinished = self._find_unfinished()
        self._has_given_up |= question["gives_up"]
        return {
            "kinds": [it.kind for it in unfinished],
            "names": [*map(str, unfinished[:_MOST_NAMED])],
        }

    def _handle_gil(self) -> None:
        if not _native.is_forked_child():
            self.control.tell_serial_share(1.0)
            for finding in self.audit.find_gil():
                self.inspection.tell("finding", finding=finding)

    def _retune(self, tuning: Message) -> None:
        change_level(self.settings.log_level, tuning["log_level"])
        self.settings = self.settings._replace(**tuning)
        _databases.use_limits(self.settings)

    def _abandon(self) -> None:
        self.is_abandoned = True
        if not self.end_requests():
            self._exit(is_aside=True)

    def _exit(self, is_aside: bool = False) -> None:
        # It is never released: a second thread to come here waits for the end of the process.
        self._exiting.acquire()
        for hook in (self._hooks.worker_exit, self._hooks.extension.on_worker_exit):
            try:
                hook()
            except ForebayError as error:
                self.control.log("error", str(error))
        pause = sleep if is_aside or self.loop else self.pause
        if is_aside or not self.loop:
            self.wait_for_work(pause)
        self._is_exiting = True
        dismiss_pools()
        self.wait_for_work(pause)
        if self.is_abandoned or self._has_given_up:
            exit_despite_threads()
