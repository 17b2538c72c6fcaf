"""Loads the app at the start and at each reload, and tells everyone how it went."""

import time
from collections.abc import Callable
from functools import partial

from forebay._audit.verdict import Verdict
from forebay._control.caller import Caller
from forebay._errors import ForebayError
from forebay._settings import Settings
from forebay._settings.resolve import reread_env_file
from forebay._supervisor.events import Events
from forebay._supervisor.front.process import Front
from forebay._supervisor.host.systemd import Systemd
from forebay._supervisor.launch.release import Releases
from forebay._supervisor.launch.spawn import Spawn
from forebay._supervisor.reloads.rollout import Rollout
from forebay._supervisor.reloads.watcher import SourceWatcher, watch_touches
from forebay._supervisor.workers.app_process import State
from forebay._supervisor.workers.generation import App, Generation
from forebay._supervisor.workers.pool import Pool


class Reloader:
    def __init__(
        self,
        settings: Settings,
        spawn: Spawn,
        pool: Pool,
        front: Front,
        events: Events,
        systemd: Systemd,
        announce: Callable[[Generation, App], None],
    ) -> None:
        self._settings = settings
        self._spawn_app = spawn
        self._pool = pool
        self._front = front
        self._events = events
        self._systemd = systemd
        self._announce = announce
        self._releases = Releases(settings)
        self._started_at = time.time()
        self._app: App | None = None
        self._rollout: Rollout | None = None
        self._began_at = 0.0
        self._callers: list[Caller] = []
        self._is_stopped = False
        self._told: set[str] = set()
        self._retries_when_alone = False
        watch_touches(
            settings.touch_reload, events, lambda path: self.reload(f"{path} was touched")
        )
        self._sources: SourceWatcher | None = None
        if settings.reload:
            self._sources = SourceWatcher(settings, events, lambda it: self.reload(f"{it} changed"))

    def start(self) -> None:
        self._begin(self._settings, is_forced=False)

    def reload(self, cause: str, is_forced: bool = False, caller: Caller | None = None) -> None:
        """It takes the place of one under way, which may be stuck, or loading older code."""
        self._callers = [it for it in (*self._callers, caller) if it and it.is_connected]
        if self._is_stopped:
            return self.stop()
        self._retries_when_alone = False
        instead = ", in place of the one under way" * bool(self._rollout)
        self._front.log("info", f"reloading{instead}: {cause}")
        if self._app:
            self._systemd.reloading()
            if self._app.verdict.is_exclusive and not self._settings.reload:
                self._front.log(
                    "info",
                    "the old code stops first, as it cannot run twice; requests wait meanwhile",
                )
        self._cancel()
        try:
            self._begin(reread_env_file(self._settings), is_forced)
        except ForebayError as error:
            self._handle_end(error)
        return None

    def tend(self) -> float | None:
        if self._retries_when_alone and self._pool.is_empty and not self._is_stopped:
            self.reload("the old workers have gone, and may have been in the way")
        return self._rollout.tend() if self._rollout else None

    def stop(self) -> None:
        self._is_stopped = True
        self._cancel()
        self._answer("the server is stopping, and did not reload", ForebayError.exit_status)

    def _cancel(self) -> None:
        if self._rollout:
            self._rollout.cancel()
        self._rollout = None

    def _begin(self, settings: Settings, is_forced: bool) -> None:
        release = self._releases.latest(settings)
        generation = Generation(
            release, self._spawn_app, self._front, self._events, self._started_at
        )
        if self._sources:
            generation.on_sources = self._sources.add
            self._front.set_broken(None)
        self._began_at = self._events.now()
        self._rollout = Rollout(
            generation,
            self._app,
            is_forced or settings.reload,
            settings,
            self._pool,
            self._front,
            self._events,
            self._handle_takeover,
            self._handle_end,
        )

    def _handle_takeover(self, generation: Generation, app: App) -> None:
        self._front.accept(app.interface)
        if self._app is None:
            self._announce(generation, app)
            self._told.update(set(app.verdict.sentences) - set(app.verdict.overruled))
        self._app = app
        self._told &= set(app.verdict.sentences)
        self._tell(app.verdict)
        generation.on_verdict = partial(self._handle_verdict, generation)

    def _handle_verdict(self, generation: Generation, verdict: Verdict) -> None:
        if generation is self._pool.current:
            self._app = generation.app
            self._tell(verdict)
            self._pool.handle_verdict(generation, verdict)

    def _tell(self, verdict: Verdict) -> None:
        for sentence in verdict.sentences:
            if sentence not in self._told:
                self._told.add(sentence)
                self._front.log_decision(
                    sentence, "warning" if sentence in verdict.overruled else "info"
                )

    def _handle_end(self, error: ForebayError | None) -> None:
        rollout, self._rollout = self._rollout, None
        if error is None:
            seconds = self._events.now() - self._began_at
            text, status = f"reloaded in {seconds:.1f}s: the new code is serving", 0
            if rollout and not rollout.is_first:
                self._front.log_decision(text)
                self._front.count("reloads", "success")
        elif self._app is None and not self._settings.reload:
            raise error
        else:
            failure = f"the reload failed, {self._describe_aftermath(rollout)}"
            text, status = f"{failure}: {error}", error.exit_status
            self._front.log_decision(failure, "error", f": {error}")
            self._front.count("reloads", "failure")
            if self._settings.reload and not self._pool.current:
                self._retries_when_alone = bool(rollout and rollout.overlapped_old)
                self._front.set_broken(f"{error}\n")
                self._front.accept(self._app and self._app.interface)
        if self._app:
            self._systemd.ready(text.partition("\n")[0] if error else "serving")
        self._answer(text, status)

    def _describe_aftermath(self, rollout: Rollout | None) -> str:
        if rollout and rollout.has_taken_over:
            return "after some workers had changed; the others will when they can"
        if not self._pool.current:
            return "and requests get 500 until the next save"
        if rollout and rollout.stops_old_first:
            if self._pool.current.within(State.TEMPLATE):
                return "and the old code, which was stopped, is being started again"
            return "and nothing is serving until the old code's directory has files that load"
        return "and the old code serves on"

    def _answer(self, text: str, status: int) -> None:
        callers, self._callers = self._callers, []

        def answer(text: str, status: int) -> None:
            for caller in callers:
                caller.answer(text, status)

        def answer_once_switched(pong: object) -> None:
            if pong:
                answer(text, status)
            else:
                answer("the new workers are ready, but the front does not answer", 1)

        if status or not callers:
            answer(text, status)
        else:
            # Until then, the caller's next request could still get the old code.
            self._front.ask("nothing", answer_once_switched)
