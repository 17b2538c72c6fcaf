"""Starts workers as the front orders, hands them over, and sees them out when it retires them."""

from collections.abc import Callable, Sequence
from functools import partial

from forebay._assignment import tuning_of
from forebay._audit.verdict import Verdict
from forebay._channel import Message
from forebay._errors import ForebayError
from forebay._settings import Settings
from forebay._sizing.bounds import Bounds
from forebay._supervisor.backoff import CrashLoop, pause_after
from forebay._supervisor.events import Events, Timer
from forebay._supervisor.front.process import Front
from forebay._supervisor.workers.app_process import COMING, GOING, AppProcess, State
from forebay._supervisor.workers.generation import Generation
from forebay._supervisor.workers.lifetimes import Lifetimes
from forebay._supervisor.workers.memory import Room, expected_size
from forebay._supervisor.workers.reports import (
    describe_crash,
    report_cut_requests,
    report_overdue,
    report_stall,
)

_LONGEST_PAUSE_AFTER_A_FAILED_START = 10.0
_LONGEST_PAUSE_IN_A_CRASH_LOOP = 4.0
# Otherwise one request that crashes workers could keep all the others waiting.
_LONGEST_PAUSE_IF_A_REQUEST_CRASHED_IT = 0.5
_WORK_CHECK = 5.0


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
        self._is_held = self._has_adopted = False
        # How many this front has asked for, and has been given, since it began.
        self._ordered = self._handed_over = 0
        self._replacing: list[int] = []
        self._lifetimes = Lifetimes(settings, front)
        self._crash_loop = CrashLoop()
        self._failed_starts = 0
        self._paused_until = 0.0
        self._work_check: Timer | None = None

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

    def prepare(self, generation: Generation | None) -> None:
        """Leave this one alone, and wind down any other that never took over."""
        self._next = generation
        if generation:
            self._generations.append(generation)

    def adopt(self, generation: Generation, is_whole: bool) -> None:
        """Its ready workers take over from all the others, or else from as many."""
        is_reload, self._has_adopted = self._has_adopted, True
        self.current, self._next, self._is_held = generation, None, False
        self._use(generation.settings)
        generation.on_failure, generation.on_crash = self._handle_failure, self._handle_crash
        generation.on_worker_gone = self._handle_worker_gone
        self._failed_starts, self._paused_until = 0, 0.0
        self._send_plan(generation)
        ready, old = generation.within(State.READY), self.outdated()
        self.retire(old if is_whole else old[: len(ready)], awaits_streams=is_whole)
        if is_reload:
            self._front.order("reloaded", old_pids=[worker.pid for worker in old])
        for worker in ready:
            self._hand_over(worker)
        if pids := [worker.pid for worker in self.outdated()]:
            self._front.order("outdated", pids=pids, why="old_code")

    def retune(self, generation: Generation, former: Bounds) -> bool:
        """Fit its workers to its new settings. False if their threads must stay as they are."""
        self._use(generation.settings)
        if generation is not self.current or generation.app is None:
            return True
        verdict, settings = generation.app.verdict, generation.settings
        bounds, serving = verdict.bounds, generation.within(State.SERVING)
        self._send_plan(generation)
        if bounds != former:
            # They were told the old numbers. Others are started as the front orders.
            generation.dismiss_unused_workers()
        most = min(filter(None, (bounds.max_workers, settings.max_concurrency)), default=None)
        surplus = serving[max(most, bounds.min_workers) :] if most else []
        self.retire(surplus, awaits_streams=True)
        for worker in surplus:
            worker.is_spare, worker.exit_reason = True, "retire"
        for worker in generation.within(State.SERVING):
            lifetime = self._lifetimes.next(worker.fresh_size)
            takes_threads = worker.has_threads or not bounds.has_threads
            self._front.order("retune", pid=worker.pid, takes_threads=takes_threads, **lifetime)
            worker.inspector.query("retune", lambda _: None, tuning=tuning_of(settings))
        unfit = [
            worker.pid
            for worker in generation.within(State.SERVING)
            if worker.has_threads != bounds.has_threads or bounds.is_serial != former.is_serial
        ]
        # A worker that keeps the app's state is not replaced unasked.
        if unfit and not verdict.one_process and not verdict.is_exclusive:
            self._front.order("outdated", pids=unfit, why="old_settings")
            return True
        lacks_threads = any(not it.has_threads for it in serving) and bounds.has_threads
        return not (lacks_threads or (unfit and bounds != former))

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

    def retire(self, workers: Sequence[AppProcess], awaits_streams: bool) -> None:
        """For a reload."""
        for worker in workers:
            worker.state, worker.exit_reason = State.DRAINING, "reload"
        if workers:
            # Or the front would fill the room that this makes.
            self._front.tell_starts(self.reserved, self._failed_starts > 0)
            pids = [worker.pid for worker in workers]
            self._front.order("retire", pids=pids, awaits_streams=awaits_streams)

    def tend(self) -> float | None:
        """Do what is due, and return the seconds until more may be."""
        in_use = (self.current, self._next)
        for generation in self._generations:
            if generation not in in_use:
                generation.wind_down()
        self._generations = [it for it in self._generations if it.processes or it in in_use]
        self._front.tell_starts(self.reserved, self._failed_starts > 0)
        if not self.current or self._is_held or not self._front.is_running:
            return None
        self._send_plan(self.current)
        for worker in self.current.within(State.READY):
            self._hand_over(worker)
        may_shrink = len(self.within(State.SERVING)) > self._settings.min_workers
        if may_shrink and self._work_check is None:
            self._work_check = self._events.call_later(_WORK_CHECK, self._ask_about_work)
        if (pause := self._paused_until - self._events.now()) > 0:
            return pause
        self._start_ordered(self.current)
        return None

    def handle_front_message(self, message: Message) -> None:
        if message["type"] == "start":
            self._ordered, self._replacing = message["total"], message["replacing"]
            self.wanted = message["wanted"]
        elif message["type"] == "cut":
            report_cut_requests(self._front, message)
        elif (worker := self.find(message["pid"])) is None:
            pass
        elif message["type"] == "retiring" and worker.state is State.SERVING:
            worker.state, worker.is_spare = State.DRAINING, message["is_spare"]
            worker.exit_reason = message["reason"]
            # It may have been what kept another from starting.
            if message["reason"] == "timeout" and self._failed_starts:
                self._failed_starts, self._paused_until = 0, 0.0
        elif message["type"] == "retired":
            self._release(worker, message["unfinished"]["requests"])
        elif message["type"] == "overdue":
            report_overdue(self._front, worker, message)
        elif message["type"] == "stalled":
            report_stall(self._front, worker, message)

    def handle_front_loss(self) -> None:
        """Every link has closed, so the workers exit once the app is done with what it has."""
        self.wanted, self._ordered, self._handed_over = self._settings.min_workers, 0, 0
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

    def _use(self, settings: Settings) -> None:
        self._settings = self._lifetimes.settings = settings

    def _send_plan(self, generation: Generation) -> None:
        if app := generation.app:
            self._front.plan(app.verdict, app.size, app.describe_choices(generation.loop))
            self.wanted = min(self.wanted, app.verdict.bounds.max_workers or self.wanted)

    def _ask_about_work(self) -> None:
        """So that the front, when fewer workers would do, leaves those that have any."""
        self._work_check = None
        for worker in self.within(State.SERVING):
            worker.inspector.query("background", partial(self._pass_on_work, worker))

    def _pass_on_work(self, worker: AppProcess, answer: Message | None) -> None:
        self._front.tell_background(worker.pid, answer is None or answer["has_work"])

    def handle_verdict(self, generation: Generation, verdict: Verdict) -> None:
        """Workers that have threads make way for those that have one, unless it has state."""
        threads = verdict.bounds.threads
        if threads and threads.max == 1 and verdict.bounds.max_workers != 1:
            pids = [it.pid for it in generation.within(State.SERVING) if it.has_threads]
            self._front.order("outdated", pids=pids, why="has_threads")

    def _hand_over(self, worker: AppProcess) -> None:
        lifetime = self._lifetimes.next(worker.fresh_size)
        # It may have died unnoticed. Were it counted here alone, its place would never be filled.
        if self._front.give_worker(worker.channel.fileno(), pid=worker.pid, **lifetime):
            worker.state, worker.exit_reason = State.SERVING, "retire"
            self._handed_over, self._failed_starts = self._handed_over + 1, 0
            worker.close_channel()

    def _start_ordered(self, generation: Generation) -> None:
        serving = self.within(State.SERVING)
        leaving = [worker for worker in serving if worker.pid in self._replacing]
        # Its port or its lock is free only once it has exited.
        if generation.app and generation.app.verdict.cannot_overlap and self.within(*GOING):
            return
        while self._handed_over + (coming := len(generation.within(*COMING))) < self._ordered:
            count = len(serving) - len(leaving) + coming + 1
            # The front may have seen a crash first, which must be handled before it is made good.
            if coming >= len(leaving) and generation.allowed(min(count, self.wanted)) < count:
                return
            if not self._has_room(generation, count) or not generation.start_worker(leaving):
                return

    def _has_room(self, generation: Generation, count: int) -> bool:
        """Beside the workers that a lost front left behind, of which this one knows nothing."""
        left = [worker for worker in self.within(*GOING) if worker.exit_reason == "crash"]
        if not left or not generation.app or (count == 1 and generation.is_preloaded):
            return True
        size = expected_size(generation.app.size, generation.is_preloaded, left)
        return Room.measure(self._settings).free >= size * (len(generation.within(*COMING)) + 1)

    def _handle_worker_gone(self, worker: AppProcess) -> None:
        self._front.order("exited", pid=worker.pid)
        self.on_worker_gone(worker)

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

        self._front.ask({"lost_with": worker.pid}, report)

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
