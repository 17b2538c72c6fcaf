"""Keeps as many workers as the front wants, and replaces those that are due."""

from collections.abc import Callable, Sequence
from functools import partial

from forebay._audit.verdict import Verdict
from forebay._channel import Message
from forebay._errors import ForebayError
from forebay._settings import Settings
from forebay._supervisor.app_process import COMING, GOING, AppProcess, State
from forebay._supervisor.backoff import CrashLoop, pause_after
from forebay._supervisor.events import Events, Timer
from forebay._supervisor.front import Front
from forebay._supervisor.generation import Generation
from forebay._supervisor.recycling import Due, Recycling
from forebay._supervisor.reports import (
    describe_crash,
    report_cut_requests,
    report_overdue,
    report_stall,
)
from forebay._supervisor.room import Room, private_memory

_LONGEST_PAUSE_AFTER_A_FAILED_START = 10.0
_LONGEST_PAUSE_IN_A_CRASH_LOOP = 4.0
# Otherwise one request that crashes workers could keep all the others waiting.
_LONGEST_PAUSE_IF_A_REQUEST_CRASHED_IT = 0.5
# Replacements wait while this many more workers are finishing than are wanted.
_MOST_LINGERING = 4
_ROOM_CHECK = 0.5
_BACKGROUND_CHECK = 5.0


class Pool:
    def __init__(self, settings: Settings, front: Front, events: Events) -> None:
        # The one that new workers come from. With none, no worker is started.
        self.current: Generation | None = None
        self.wanted = settings.min_workers
        # Bytes kept free for the next generation, while there is one on its way.
        self.reserved: int | None = None
        self.on_failure: Callable[[ForebayError], None] = lambda _: None
        self.on_worker_gone: Callable[[AppProcess], None] = lambda _: None
        self._settings = settings
        self._front = front
        self._events = events
        self._generations: list[Generation] = []
        self._next: Generation | None = None
        self._is_held = False
        self._recycling = Recycling(settings, front, events, lambda: self.within(State.SERVING))
        self._crash_loop = CrashLoop()
        self._failed_starts = 0
        self._paused_until = 0.0
        self._background_check: Timer | None = None

    @property
    def is_empty(self) -> bool:
        return not self.within(*State)

    def within(self, *states: State) -> list[AppProcess]:
        return [process for each in self._generations for process in each.within(*states)]

    def find(self, pid: int | None) -> AppProcess | None:
        found = (worker for worker in self.within(State.SERVING, *GOING) if worker.pid == pid)
        return next(found, None)

    def outdated(self) -> list[AppProcess]:
        """The workers that still serve an earlier generation."""
        own = self.current.processes if self.current else []
        return [worker for worker in self.within(State.SERVING) if worker not in own]

    def worker_size(self, generation: Generation) -> int:
        """What one more of its workers is expected to take."""
        app_size = generation.app.size if generation.app else 0
        workers = self.outdated() or self.within(State.SERVING)
        fresh = max((worker.fresh_size for worker in workers), default=0)
        if not generation.is_preloaded:
            return max(app_size, fresh)
        # A fork may come to copy the whole app. What has grown beyond that was not there at first.
        usual = sum(map(private_memory, workers)) // max(len(workers), 1)
        return min(usual, fresh + app_size)

    def has_room_for(self, generation: Generation, reserved: int = 0) -> bool:
        size = self.worker_size(generation)
        young = generation.within(*COMING)
        if self.outdated():
            young += generation.within(State.SERVING)
        to_come = sum(max(size - private_memory(worker), 0) for worker in young)
        return Room.measure(self._settings).free >= size + to_come + reserved

    def prepare(self, generation: Generation | None) -> None:
        """Leave this one alone, and wind down any other that never took over."""
        self._next = generation
        if generation:
            self._generations.append(generation)

    def adopt(self, generation: Generation, is_whole: bool) -> None:
        """Its ready workers take over from all the others, or else from as many."""
        self.current, self._next, self._is_held = generation, None, False
        generation.on_failure, generation.on_crash = self._handle_failure, self._handle_crash
        generation.on_worker_gone = self.on_worker_gone
        self._failed_starts, self._paused_until = 0, 0.0
        self._send_plan(generation)
        ready, old = generation.within(State.READY), self.outdated()
        self.retire(old if is_whole else old[: len(ready)], awaits_streams=is_whole)
        for worker in ready:
            self._hand_over(worker)

    def hold(self, keeps_template: bool) -> None:
        """Retire every worker and start none, so that requests wait."""
        self._is_held = True
        self.retire(self.within(State.SERVING), awaits_streams=False)
        if self.current:
            self.current.dismiss_unused_workers()
        if not keeps_template:
            self.current = None

    def resume(self, generation: Generation | None) -> None:
        self.current, self._is_held = generation, False
        if generation and generation not in self._generations:
            self._generations.append(generation)

    def retire(
        self, workers: Sequence[AppProcess], awaits_streams: bool, reason: str = "reload"
    ) -> None:
        for worker in workers:
            worker.state, worker.exit_reason = State.DRAINING, reason
        if workers:
            self._front.retire([worker.pid for worker in workers], awaits_streams)

    def tend(self) -> float | None:
        """Do what is due, and return the seconds until more may be."""
        for generation in self._generations:
            if generation not in (self.current, self._next):
                generation.wind_down()
        self._generations = [
            each
            for each in self._generations
            if each.processes or each in (self.current, self._next)
        ]
        if not self.current or self._is_held or not self._front.is_running:
            return None
        self._send_plan(self.current)
        for worker in self.current.within(State.READY):
            self._put_to_work(worker)
        if (
            self._background_check is None
            and len(self.within(State.SERVING)) > self._settings.min_workers
        ):
            self._background_check = self._events.call_later(
                _BACKGROUND_CHECK, self._ask_about_work
            )
        if self._failed_starts:
            self._retire_the_helpless()
        if (pause := self._paused_until - self._events.now()) > 0:
            return pause
        return None if self._start_missing(self.current) else _ROOM_CHECK

    def handle_front_message(self, message: Message) -> None:
        if message["type"] == "want":
            self.wanted = message["workers"]
        elif message["type"] == "cut":
            report_cut_requests(self._front, message)
        elif (worker := self.find(message["pid"])) is None:
            pass
        elif message["type"] == "retiring" and worker.state is State.SERVING:
            worker.state, worker.is_spare = State.DRAINING, message["is_spare"]
        elif message["type"] == "retired":
            self._release(worker, message["unfinished"]["requests"])
        elif message["type"] == "worn":
            self._recycling.handle_worn(worker)
        elif message["type"] == "overdue":
            report_overdue(self._front, worker, message)
        elif message["type"] == "stuck":
            self._recycling.handle_timeout(worker, "a request is stuck in it")
        elif message["type"] == "helpless":
            worker.is_helpless = True
        elif message["type"] == "stalled":
            report_stall(self._front, worker, message)
            if message["has_timed_out"]:
                self._recycling.handle_timeout(worker, "it takes no requests")

    def handle_front_loss(self) -> None:
        """Every link has closed, so the workers exit once the app is done with what it has."""
        self.wanted = self._settings.min_workers
        for generation in self._generations:
            for worker in generation.within(State.SERVING, State.DRAINING):
                worker.exit_reason = "crash"
                generation.expect_exit(worker)

    def stop(self) -> None:
        """Start no more. The front tells the workers when to go."""
        self.current = self._next = None
        for generation in self._generations:
            generation.is_stopping = True
        for worker in self.within(State.SERVING):
            worker.state = State.DRAINING

    def kill(self, spares_templates: bool) -> None:
        self.stop()
        for process in self.within(*State):
            if not (spares_templates and process.is_template):
                process.kill()

    def _send_plan(self, generation: Generation) -> None:
        if app := generation.app:
            self._front.plan(app.verdict, app.size)
            self.wanted = min(self.wanted, app.verdict.bounds.max_workers or self.wanted)

    def _ask_about_work(self) -> None:
        """So that the front, when fewer workers would do, leaves those that have any."""
        self._background_check = None
        for worker in self.within(State.SERVING):
            worker.inspector.query("background", partial(self._pass_on_work, worker))

    def _pass_on_work(self, worker: AppProcess, answer: Message | None) -> None:
        self._front.tell_background(worker.pid, answer is None or answer["has_work"])

    def _due(self) -> dict[AppProcess, Due]:
        """The workers to replace, the most pressing first."""
        old = dict.fromkeys(
            self.outdated(), Due("it runs the old code", can_wait=True, exit_reason="reload")
        )
        due = (self._recycling.due() | old).items()
        return {worker: why for worker, why in due if self.reserved is None or not why.can_wait}

    def _put_to_work(self, worker: AppProcess) -> None:
        self._failed_starts = 0
        if len(self.within(State.SERVING)) >= self.wanted and (due := self._due()):
            old, why = next(iter(due.items()))
            self._front.log_decision(f"worker {worker.pid} replaces {old.pid}: {why.reason}")
            self.retire([old], awaits_streams=not self.outdated(), reason=why.exit_reason)
        self._hand_over(worker)

    def handle_verdict(self, generation: Generation, verdict: Verdict) -> None:
        """Workers that have threads make way for those that have one, unless it has state."""
        threads = verdict.bounds.threads
        for worker in generation.within(State.SERVING) if threads and threads.max == 1 else ():
            if worker.has_threads and verdict.bounds.max_workers != 1:
                self._recycling.handle_wrong_threads(worker)

    def _hand_over(self, worker: AppProcess) -> None:
        worker.state, worker.ready_at = State.SERVING, self._events.now()
        worker.exit_reason = "retire"
        self._front.add_worker(worker.channel, worker.pid, self._recycling.enrol(worker))
        worker.close_channel()

    def _start_missing(self, generation: Generation) -> bool:
        """Return False if something waits for memory."""
        serving, due = self.within(State.SERVING), self._due()
        target = wanted = generation.allowed(self.wanted)
        if due:
            # One at a time, unless they are stuck.
            at_once = max(sum(why.is_urgent for why in due.values()), 1)
            if sum(not it.is_spare for it in self.within(*GOING)) < wanted + _MOST_LINGERING:
                target = max(target, len(serving)) + at_once
        while len(serving) + len(generation.within(*COMING)) < target:
            if not self._may_start(generation, len(serving)):
                self._make_room(generation, due)
                return False
            if not generation.start_worker(leaving=list(due)[: target - wanted]):
                break
        return True

    def _may_start(self, generation: Generation, serving: int) -> bool:
        count = serving + len(generation.within(*COMING))
        if _cannot_overlap(generation):
            return not count and not self.within(*GOING)
        is_crowded = self.within(*GOING) or len(self._generations) > 1 or self.reserved
        # The front has made sure of room for the workers that it wants, but for no others.
        if count < self.wanted and not is_crowded:
            return True
        # A fork is small at first, and there is nobody else to serve.
        if generation.within(State.TEMPLATE):
            if count == 0 or (count == self.wanted == 1 and not is_crowded):
                return True
        elif count == 0 and not self.within(*GOING):
            return True
        return self.has_room_for(generation, self.reserved or 0)

    def _make_room(self, generation: Generation, due: dict[AppProcess, Due]) -> None:
        if not due or self.within(*GOING) or generation.within(*COMING):
            return
        worker, why = next(iter(due.items()))
        waiting = "; requests wait meanwhile" * (len(self.within(State.SERVING)) == 1)
        cause = (
            "the app cannot run twice"
            if _cannot_overlap(generation)
            else "memory has no room for both"
        )
        self._front.log_decision(
            f"retiring worker {worker.pid} before its replacement starts, as {cause}: "
            f"{why.reason}{waiting}",
        )
        self.retire([worker], awaits_streams=False, reason=why.exit_reason)

    def _retire_the_helpless(self) -> None:
        """One may be what keeps its own replacement from starting, by holding a port or a lock."""
        for worker in self.within(State.SERVING):
            if worker.is_helpless:
                text = (
                    f"retiring worker {worker.pid} before it is replaced, as it can serve nothing"
                )
                self._front.log_decision(text, "warning")
                self.retire([worker], awaits_streams=False, reason="timeout")
                self._failed_starts, self._paused_until = 0, 0.0

    def _release(self, worker: AppProcess, unfinished: list[Message]) -> None:
        is_cut_off = any(request["state"] != "streaming" for request in unfinished)
        if unfinished:
            worker.inspector.abandon()
        for generation in self._generations:
            if worker in generation.processes:
                generation.expect_exit(worker, is_hurried=is_cut_off)

    def _handle_crash(self, worker: AppProcess, ending: str) -> None:
        is_needed = self.current is not None and worker.state is State.SERVING
        died_at = self._events.now()
        if is_needed:
            self._crash_loop.handle_death(worker.started_at, died_at)
            # It also cuts short the pause after a failed start: this worker may have been the
            # cause, by holding a port.
            since = died_at if self._crash_loop.is_on else worker.started_at
            self._paused_until = since + self._crash_loop.pause(_LONGEST_PAUSE_IN_A_CRASH_LOOP)

        def report(lost: Message | None) -> None:
            if lost and lost["requests"] and is_needed:
                latest = died_at + _LONGEST_PAUSE_IF_A_REQUEST_CRASHED_IT
                self._paused_until = min(self._paused_until, latest)
            sequel = "; replacing it" * is_needed
            if is_needed and self._crash_loop.is_on:
                sequel += f" in {self._paused_until - died_at:.1f}s, as workers keep dying young"
            text = f"worker {worker.pid} {ending}{sequel}"
            self._front.log_decision(text, "error", describe_crash(worker, lost))

        self._front.list_lost_with(worker.pid, report)

    def _handle_failure(self, error: ForebayError) -> None:
        if self.current is None:
            return
        self._failed_starts += 1
        pause = pause_after(self._failed_starts, _LONGEST_PAUSE_AFTER_A_FAILED_START)
        self._paused_until = self._events.now() + pause
        text = f"a worker did not start; next try in {pause:g}s: {error}"
        if len(self.within(State.SERVING)) == 1 == self._settings.min_workers < self.wanted:
            text += "\nif the app cannot run twice at once, give --workers 1 --threads auto"
        self._front.log("error", text)
        self.on_failure(error)


def _cannot_overlap(generation: Generation) -> bool:
    """Forks of one template share what it holds, and further workers are the user's choice."""
    verdict = generation.app and generation.app.verdict
    return bool(
        verdict
        and verdict.is_exclusive
        and not verdict.is_preloaded
        and verdict.bounds.max_workers == 1
    )
