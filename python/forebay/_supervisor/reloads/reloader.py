"""Loads the app at the start and at each reload, and tells everyone how it went."""

import gc
import time
from collections.abc import Callable
from functools import partial

from forebay._audit.verdict import Verdict
from forebay._control.caller import Caller
from forebay._errors import ForebayError, SettingsError
from forebay._settings import Settings
from forebay._settings.changes import Change
from forebay._supervisor.events import Events
from forebay._supervisor.front.process import Front
from forebay._supervisor.host.systemd import Systemd
from forebay._supervisor.launch.own_code import OwnCode
from forebay._supervisor.launch.release import Release, Releases
from forebay._supervisor.launch.spawn import Spawn
from forebay._supervisor.reloads.reader import SettingsReader
from forebay._supervisor.reloads.rollout import Rollout
from forebay._supervisor.reloads.tuner import Tuner, describe_waiting
from forebay._supervisor.reloads.watcher import SourceWatcher, watch_touches
from forebay._supervisor.side.processes import SideProcesses
from forebay._supervisor.workers.app_process import State
from forebay._supervisor.workers.generation import App, Generation
from forebay._supervisor.workers.pool import Pool


class Reloader:
    def __init__(
        self,
        settings: Settings,
        origin: str | None,
        code: OwnCode,
        spawn: Spawn,
        pool: Pool,
        side: SideProcesses,
        front: Front,
        events: Events,
        systemd: Systemd,
        announce: Callable[[Generation, App], None],
    ) -> None:
        self._spawn_app = spawn
        self._pool = pool
        self._side = side
        self._front = front
        self._events = events
        self._systemd = systemd
        self._announce = announce
        self._releases = Releases(settings)
        self._reader = SettingsReader(settings, origin, code, self._releases, events)
        self._tuner = Tuner(settings, self._releases, pool, front, events)
        self._started_at = time.time()
        self._app: App | None = None
        self._rollout: Rollout | None = None
        # The settings that come with it.
        self._coming = Change(settings, [], [], [])
        self._began_at = 0.0
        # What the settings that are being read are wanted for.
        self._wants_code = self._is_forced = self._wants_settings = False
        self._callers: list[Caller] = []
        # Of a reload whose settings are still being read.
        self._next_callers: list[Caller] = []
        self._settings_callers: list[Caller] = []
        self._is_stopped = False
        self._told: set[str] = set()
        self._retries_when_alone = False
        watch_touches(
            settings.touch_reload, events, lambda path: self.reload(f"{path} was touched")
        )
        self._sources: SourceWatcher | None = None
        if settings.reload:
            self._sources = SourceWatcher(settings, events, lambda it: self.reload(f"{it} changed"))

    @property
    def settings(self) -> Settings:
        return self._tuner.settings

    def start(self) -> None:
        self._began_at = self._events.now()
        self._begin()

    def reload(self, cause: str, is_forced: bool = False, caller: Caller | None = None) -> None:
        """If its settings are good, it takes the place of one under way, which may be stuck."""
        self._next_callers = _connected(self._next_callers, caller)
        if self._is_stopped:
            return self.stop()
        self._retries_when_alone = False
        instead = ", in place of the one under way" * (self._is_under_way or self._wants_code)
        self._front.log("info", f"reloading{instead}: {cause}")
        if self._app:
            self._systemd.reloading()
        self._wants_code, self._is_forced = True, is_forced
        return self._read()

    def reload_settings(self, caller: Caller) -> None:
        """A reload that is under way goes on, and gets them too."""
        self._settings_callers = _connected(self._settings_callers, caller)
        if self._is_stopped:
            return self.stop()
        self._wants_settings = True
        return None if self._wants_code else self._read()

    def tend(self) -> float | None:
        if self._retries_when_alone and self._pool.is_empty and not self._is_stopped:
            self.reload("the old workers have gone, and may have been in the way")
        return self._rollout.tend() if self._rollout else None

    def stop(self) -> None:
        self._is_stopped = True
        self._reader.cancel()
        self._cancel()
        for callers in (self._callers, self._next_callers, self._settings_callers):
            self._answer(callers, "the server is stopping, and did not reload", 1)

    def _cancel(self) -> None:
        self._side.cancel()
        if self._rollout:
            self._rollout.cancel()
        self._rollout = None

    @property
    def _is_under_way(self) -> bool:
        return bool(self._rollout or self._side.is_preparing)

    def _read(self) -> None:
        if self._wants_code or self._wants_settings:
            # Each reload leaves cycles, and with no GIL Python lets many megabytes of them pile up.
            gc.collect()
        if self._wants_code:
            self._reader.read(partial(self._take_all, self._events.now()))
        elif self._wants_settings:
            serving = self._tuner.serving
            apart = serving.release if serving and self._reader.has_left(serving.release) else None
            self._reader.read(partial(self._take_settings, apart), within=apart)

    def _take_all(self, asked_at: float, read: Settings | ForebayError) -> None:
        self._wants_code = False
        try:
            if isinstance(read, ForebayError):
                raise read
            coming = self._tuner.compare(self.settings, read, has_new_workers=True)
        except ForebayError as error:
            self._refuse(error)
        else:
            self._cancel()
            self._callers, self._next_callers = [*self._callers, *self._next_callers], []
            self._coming, self._began_at = coming, asked_at
            self._begin()
        self._read()

    def _refuse(self, error: ForebayError) -> None:
        """Whatever is serving, starting or reloading goes on."""
        error = self._reader.with_line(error)
        failure = "the reload failed, and nothing has changed"
        self._front.log_decision(failure, "error", f": {error}")
        self._front.count("reloads", "failure")
        if self._app and not self._is_under_way:
            self._systemd.ready(failure)
        self._answer(self._next_callers, f"{failure}: {error}", error.exit_status)

    def _take_settings(self, apart: Release | None, read: Settings | ForebayError) -> None:
        """`apart` is the release that serves, if its file is not the one that a reload reads."""
        self._wants_settings = False
        try:
            if isinstance(read, ForebayError):
                raise read
            if self._reader.obstacle:
                raise SettingsError(f"{self._reader.obstacle}; restart forebay")
            self._side.check(read)
            change = self._tuner.take_alone(read)
            self._side.retune(self.settings)
        except ForebayError as refusal:
            error = self._reader.with_line(refusal, apart)
            failure = "the new settings were refused, and the old ones stay"
            self._front.log_decision(failure, "error", f": {error}")
            self._front.count("reloads", "failure")
            return self._answer(self._settings_callers, f"{failure}: {error}", error.exit_status)
        text = f"took new settings: {', '.join(change.taken)}"
        is_same = not (change.need_new_workers or change.need_a_restart)
        if not change.taken:
            text = "the settings are unchanged" if is_same else "took no new setting"
        self._front.log_decision(text)
        self._front.count("reloads", "success")
        lines = [text, *self._warn(change)]
        if apart:
            lines.append(f"read {self._reader.path_within(apart)}, of the release that is serving")
        else:
            self._pass_on(read)
        return self._answer(self._settings_callers, "\n".join(lines), 0)

    def _pass_on(self, read: Settings) -> None:
        """Or the reload under way would bring back the settings that it read."""
        rollout = self._rollout
        if not self._is_under_way or (rollout and rollout.has_taken_over):
            return
        try:
            newer = self._tuner.compare(self._coming.settings, read, has_new_workers=False)
            self._coming = newer._replace(taken=self._coming.taken)
            if rollout:
                release = rollout.generation.release
                rollout.retune(self._releases.with_settings(release, newer.settings))
        except ForebayError as error:
            if rollout:
                rollout.cancel()
            self._handle_end(error)

    def _warn(self, change: Change) -> list[str]:
        if self._reader.has_other_hooks:
            hooks = f"the hooks and other code in {self.settings.settings_file}"
            change = change._replace(need_a_restart=[*change.need_a_restart, hooks])
        sentences = describe_waiting(change)
        if self._reader.obstacle:
            sentences.append(f"{self._reader.obstacle}, so a change to it takes a restart")
        if self._reader.has_gone:
            sentences.append(f"{self.settings.settings_file} has gone, so its settings stay")
        for sentence in sentences:
            self._front.log_decision(sentence, "warning")
        return sentences

    def _begin(self) -> None:
        release = self._releases.latest(self._coming.settings)
        try:
            self._side.prepare(release, partial(self._handle_prepared, release))
        except ForebayError as error:
            self._handle_end(error)

    def _handle_prepared(self, release: Release, error: ForebayError | None) -> None:
        try:
            if error:
                raise error
            release = self._releases.with_settings(release, self._coming.settings)
        except ForebayError as failure:
            self._handle_end(failure)
        else:
            self._roll_out(release)

    def _roll_out(self, release: Release) -> None:
        settings = self._coming.settings
        if self._app and self._app.verdict.is_exclusive and not settings.reload:
            text = "the old code stops first, as it cannot run twice; requests wait meanwhile"
            self._front.log("info", text)
        generation = Generation(
            release, self._spawn_app, self._front, self._events, self._started_at
        )
        if self._sources:
            generation.on_sources = self._sources.add
            self._front.set_broken(None)
        self._rollout = Rollout(
            generation,
            self._app,
            self._is_forced or settings.reload,
            self._pool,
            self._front,
            self._events,
            lambda ready: self._tuner.switch_to(ready, self._coming.settings),
            self._handle_takeover,
            self._handle_end,
        )

    def _handle_takeover(self, generation: Generation, app: App) -> None:
        self._front.accept(app.interface)
        self._side.take_over(self.settings)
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
                self._front.log("warning" if sentence in verdict.overruled else "info", sentence)
                self._front.show_decision(verdict.without_code(sentence))

    def _handle_end(self, error: ForebayError | None) -> None:
        rollout, self._rollout = self._rollout, None
        self._side.cancel()
        error = error and self._reader.with_line(error)
        if error is None:
            seconds = self._events.now() - self._began_at
            text, status = f"reloaded in {seconds:.1f}s: the new code is serving", 0
            if rollout and not rollout.is_first:
                self._front.log_decision(text)
                self._front.count("reloads", "success")
                if self._coming.taken:
                    text += f"\ntook new settings: {', '.join(self._coming.taken)}"
                text = "\n".join([text, *self._warn(self._coming)])
        elif self._app is None and not self.settings.reload:
            raise error
        else:
            failure = f"the reload failed, {self._describe_aftermath(rollout)}"
            text, status = f"{failure}: {error}", error.exit_status
            self._front.log_decision(failure, "error", f": {error}")
            self._front.count("reloads", "failure")
            if self.settings.reload and not self._pool.current:
                self._retries_when_alone = bool(rollout and rollout.overlapped_old)
                self._front.set_broken(f"{error}\n")
                self._front.accept(self._app and self._app.interface)
        if self._app:
            self._systemd.ready(text.partition("\n")[0] if error else "serving")
        self._answer(self._callers, text, status)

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

    def _answer(self, waiting: list[Caller], text: str, status: int) -> None:
        callers = waiting.copy()
        waiting.clear()

        def answer(text: str, status: int) -> None:
            for caller in callers:
                caller.answer(text, status)

        def answer_once_switched(pong: object) -> None:
            if pong:
                answer(text, status)
            else:
                answer("the reload is ready, but the front does not answer", 1)

        if status or not callers:
            answer(text, status)
        else:
            # Until then, the caller's next request could still get the old code.
            self._front.ask("nothing", answer_once_switched)


def _connected(callers: list[Caller], new: Caller | None) -> list[Caller]:
    return [it for it in (*callers, new) if it and it.is_connected]
