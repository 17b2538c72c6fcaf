"""The server's life: start, serve, drain, end."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from signal import Signals
from typing import Any

from forebay import _native
from forebay._app import describe_interface
from forebay._channel import Message
from forebay._control.caller import Caller
from forebay._control.server import ControlServer
from forebay._errors import ForebayError
from forebay._extension import Extension, load_extension
from forebay._listeners import Listener, open_listeners
from forebay._settings import Settings
from forebay._sizing.budget import describe_budget
from forebay._state_directory import make_for_user, open_state_directory
from forebay._supervisor.events import Events, taking_signals
from forebay._supervisor.front.admin import announce_admin, open_admin
from forebay._supervisor.front.log_outlets import log_outlets
from forebay._supervisor.front.process import Front, Inheritance
from forebay._supervisor.front.renewal import Renewal, read_tls_files
from forebay._supervisor.front.wake_sockets import WakeSockets, wake_sockets
from forebay._supervisor.host.identity import drop_privileges, socket_access
from forebay._supervisor.host.pid_file import pid_file
from forebay._supervisor.host.systemd import Systemd
from forebay._supervisor.launch.own_code import OwnCode
from forebay._supervisor.launch.spawn import spawn_app
from forebay._supervisor.reloads.reloader import Reloader
from forebay._supervisor.side.processes import SideProcesses
from forebay._supervisor.workers.app_process import GOING, State
from forebay._supervisor.workers.generation import App, Generation
from forebay._supervisor.workers.pool import Pool
from forebay._supervisor.workers.profiler import Profiler
from forebay._supervisor.workers.reports import describe_unfinished, list_with_stacks
from forebay._supervisor.workers.shutdown import give_up_work
from forebay._unpatched import without_patches

# At the deadline, for the workers to say what they are doing. Once they are killed: for the front
# to tell their clients, then for it to write its log.
_LAST_STACKS = 0.4
_LAST_REPLIES = 0.25
_LAST_WORDS = 1.0
_AFTER_THE_PARKED = 1.0

# Given the public listeners and those of `--admin`, it lasts as long as the server.
Alongside = Callable[[Sequence[Listener], Sequence[Listener]], AbstractContextManager[None]]


def supervise(
    settings: Settings, alongside: Alongside | None = None, origin: str | None = None
) -> None:
    """Serve until told to stop. Raises `ForebayError` if the server cannot start or go on.

    With a packed `Origin`, a reload reads the settings again.
    """
    open_standard_streams()
    with without_patches(), ExitStack() as stack:
        outlets = stack.enter_context(log_outlets(settings))
        renewals = read_tls_files(settings)
        listeners = open_listeners(settings.bind, socket_access(settings))
        for listener in listeners:
            stack.callback(listener.close)
        admin = [stack.enter_context(closing(it)) for it in open_admin(settings.admin)]
        wakes = stack.enter_context(wake_sockets(settings.wake_socket))
        databases = _native.create_database_table()
        stack.callback(os.close, databases)
        events = stack.enter_context(taking_signals())
        stack.enter_context(pid_file(settings.pid))
        code = stack.enter_context(closing(OwnCode()))
        systemd = stack.enter_context(closing(Systemd()))
        extension = load_extension(settings)
        make_for_user(settings)
        drop_privileges(settings)
        warnings = [*settings.warnings, *open_state_directory(settings)]
        stack.callback(outlets.close_pipes)
        if alongside:
            stack.enter_context(alongside(listeners, admin))
        control = ControlServer(settings, events, lambda *call: supervisor.handle_command(*call))
        stack.callback(control.close)
        inheritance = Inheritance(listeners, admin, wakes.for_the_front, databases, outlets)
        supervisor = _Supervisor(
            settings, origin, inheritance, wakes, events, code, systemd, extension
        )
        stack.callback(supervisor.end)
        try:
            supervisor.serve([*warnings, *filter(None, [control.warning])], renewals)
            supervisor.linger()
        except Exception as error:
            supervisor.handle_failure(error)
            raise
        supervisor.drain()


class _Supervisor:
    def __init__(
        self,
        settings: Settings,
        origin: str | None,
        inheritance: Inheritance,
        wakes: WakeSockets,
        events: Events,
        code: OwnCode,
        systemd: Systemd,
        extension: Extension,
    ) -> None:
        self._listeners = inheritance.listeners
        self._wakes = wakes
        self._events = events
        self._systemd = systemd
        self._extension = extension
        self._front = Front(settings, inheritance, events, code)
        announce_admin(inheritance.admin, self._front)
        self._pool = Pool(settings, self._front, events)
        self._front.on_loss = self._pool.handle_front_loss
        self._front.on_message = self._pool.handle_front_message
        self._pool.on_worker_gone = lambda worker: self._extend(
            extension.on_worker_gone, worker.pid or 0, worker.worker_number
        )
        code.on_upgrade = lambda text: self._front.log("warning", text)
        self._side = SideProcesses(code, wakes.for_the_app, self._front, events)
        self._reloader = Reloader(
            settings,
            origin,
            code,
            partial(
                spawn_app,
                code,
                wakes.for_the_app,
                inheritance.databases,
                inheritance.outlets.for_app,
            ),
            self._pool,
            self._side,
            self._front,
            events,
            self._systemd,
            self._announce,
        )
        self._profiler = Profiler(self._pool, self._front, events)
        self._is_ready = False
        self._stop_cause: str | None = None
        self._stop_callers: list[Caller] = []
        self._stop_report = "stopped"
        self._was_interrupted = False
        self._is_urgent = False

    @property
    def _settings(self) -> Settings:
        return self._reloader.settings

    def serve(self, warnings: Sequence[str], renewals: Sequence[Renewal[Any]]) -> None:
        for renewal in renewals:
            renewal.start(self._front, self._events)
        for warning in warnings:
            self._front.log("warning", warning)
        self._extension.on_starting([listener.url for listener in self._listeners], self._front.log)
        self._reloader.start()
        self._feed_watchdog()
        self._run_until(lambda: self._stop_cause is not None)
        self._systemd.stopping()
        self._reloader.stop()

    def linger(self) -> None:
        """A load balancer goes on sending requests for a while after the platform's TERM."""
        delay = self._settings.drain_delay
        if delay and self._is_ready and not self._was_interrupted and not self._is_urgent:
            text = f"{self._stop_cause}: serving for another {delay:g}s (--drain-delay)"
            self._front.log("info", text)
            self._front.leave()
            self._run_until(lambda: self._was_interrupted or self._is_urgent, delay)

    def drain(self) -> None:
        timeout = self._settings.graceful_timeout
        if not self._is_urgent:
            text = f"stopping on {self._stop_cause}: requests have {timeout:g}s to finish"
            self._front.log("info", text)
        self._profiler.end()
        self._pool.stop()
        self._side.stop()
        if self._wakes.named:
            self._wakes.named.offer_path()
        self._front.drain(self._was_interrupted)
        for listener in self._listeners:
            listener.close()
        self._run_until(lambda: self._has_ended() or self._is_urgent, timeout)
        if not self._has_ended() and not self._is_urgent:
            self._refuse_parked()
        if self._is_urgent:
            self._front.log("info", "stopping at once")
        elif not self._has_ended():
            self._name_what_is_left()
            self._give_up_work()
        self._pool.kill(spares_templates=True)
        self._side.kill()
        self._run_until(self._has_ended, _LAST_REPLIES)

    def handle_failure(self, error: Exception) -> None:
        """The server cannot go on, but that is no reason to kill a migration half-way."""
        if self._side.alive:
            self._stop_cause = f"an error ({error})"
            self._systemd.stopping()
            self._reloader.stop()
            self.drain()

    def end(self) -> None:
        """Leave no process behind, whatever has happened."""
        self._reloader.stop()
        self._pool.kill(spares_templates=True)
        self._side.kill()
        self._front.hang_up()
        self._run_until(self._has_ended, _LAST_WORDS)
        self._pool.kill(spares_templates=False)
        self._front.kill()
        self._run_until(self._has_ended, _LAST_WORDS)
        self._extend(self._extension.on_exit)
        failure = self._front.last_failure
        for caller in self._stop_callers:
            caller.answer(failure or self._stop_report, 1 if failure else 0)

    def handle_command(self, command: Message, caller: Caller) -> None:
        def answer_with(listing: Message | None) -> None:
            if listing is None:
                caller.answer("the server's front does not answer", 1)
            else:
                caller.answer(**listing)

        if command["type"] == "reload":
            self._reloader.reload("forebay reload", command["force"], caller)
        elif command["type"] == "reload-settings":
            self._reloader.reload_settings(caller)
        elif command["type"] == "profile":
            self._profiler.begin(command["seconds"], caller)
        elif command["type"] == "requests":
            about = {"package": re.split(r"[.:]", self._settings.app)[0]}
            list_with_stacks(
                self._front, self._pool.find, lambda it: answer_with(it and it | about)
            )
        elif (topic := command["type"]) in ("status", "clients"):
            self._front.ask(topic, lambda answer: answer_with(answer and {topic: answer}))
        else:
            self._stop_cause = self._stop_cause or "forebay stop"
            self._stop_callers = [it for it in (*self._stop_callers, caller) if it.is_connected]

    def _refuse_parked(self) -> None:
        """The workers were kept for their polls, and so have had no time to exit in order."""
        answers: list[Message | None] = []
        self._front.ask("last_parked", answers.append)
        self._run_until(lambda: bool(answers), _LAST_REPLIES)
        if answers and answers[0] and (count := answers[0]["omitted"]):
            text = f"{count} still parked at --graceful-timeout got 503"
            self._front.log("warning", text)
            self._stop_report += f"; {text}"
            self._run_until(lambda: self._has_ended() or self._is_urgent, _AFTER_THE_PARKED)

    def _name_what_is_left(self) -> None:
        reports: list[str] = []
        going, side = self._pool.within(*GOING), self._side.alive
        describe_unfinished(self._front, going, reports.append, _LAST_STACKS / 2, bool(side))
        self._run_until(lambda: bool(reports) or self._is_urgent, _LAST_STACKS)
        timeout = self._settings.graceful_timeout
        text = f"what is still running after {timeout:g}s (--graceful-timeout)"
        left = [*filter(None, reports), *(f"process {name}" for name in side)]
        text += ":" * bool(left) + "".join(f"\n{it}" for it in left)
        self._front.log("warning", f"ending {text}")
        self._stop_report = f"stopped, ending {text}"

    def _give_up_work(self) -> None:
        """A worker that was waiting for the app's work gets a moment to shut down in order."""
        leaving = self._pool.within(State.DRAINING, State.LEAVING)
        reports: list[str] = []
        for worker in leaving:
            give_up_work(self._front, worker, _LAST_STACKS / 2, reports.append)
        self._run_until(lambda: len(reports) == len(leaving) or self._is_urgent, _LAST_STACKS)
        if any(reports):
            self._stop_report += "".join(f"\n{report}" for report in reports if report)
            self._run_until(lambda: self._has_ended() or self._is_urgent, _LAST_WORDS)

    def _extend(self, method: Callable[..., None], *arguments: object) -> None:
        try:
            method(*arguments)
        except ForebayError as error:
            self._front.log("error", str(error))

    def _has_ended(self) -> bool:
        return self._pool.is_empty and not self._side.alive and not self._front.is_running

    def _run_until(self, is_done: Callable[[], bool], timeout: float | None = None) -> None:
        deadline = None if timeout is None else self._events.now() + timeout
        while not is_done() and (deadline is None or self._events.now() < deadline):
            remaining = None if deadline is None else deadline - self._events.now()
            # What one does may give the others something to do.
            parts = self._side, self._pool, self._reloader, self._pool, self._side
            waits = [*(part.tend() for part in parts), remaining]
            soonest = min((wait for wait in waits if wait is not None), default=None)
            for signal in self._events.wait(soonest):
                self._handle_signal(signal)

    def _handle_signal(self, signal: Signals) -> None:
        if signal is Signals.SIGHUP:
            return self._reloader.reload(signal.name)
        if signal is Signals.SIGUSR1:
            return self._front.reopen_log()
        self._stop_cause = self._stop_cause or signal.name
        is_interrupt = signal is Signals.SIGINT
        self._is_urgent |= signal is Signals.SIGQUIT or (is_interrupt and self._was_interrupted)
        self._was_interrupted |= is_interrupt
        return None

    def _feed_watchdog(self) -> None:
        """Only while the front answers, since a server without it serves nobody.

        A late answer counts: an overloaded front is alive, and systemd says what is too late.
        """

        def feed(answer: Message | None) -> None:
            if answer:
                self._systemd.alive()

        if period := self._systemd.watchdog_period:
            self._events.call_later(period / 2, self._feed_watchdog)
            self._front.ask("nothing", feed, patience=2 * period)

    def _announce(self, generation: Generation, app: App) -> None:
        self._is_ready = True
        verdict, bounds = app.verdict, app.verdict.bounds
        for warning in bounds.warnings:
            self._front.log("warning", warning)
        urls = ", ".join(listener.url for listener in self._listeners)
        each = ", each" if bounds.max_workers != 1 else ""
        runs_on = bounds.describe_threads() or generation.loop
        interface = describe_interface(app.interface, self._settings)
        line = f"ready on {urls} serving {self._settings.app} ({interface}): "
        line += f"{bounds.describe_workers()}{each} with {runs_on}"
        line += f", sized for {describe_budget(self._settings)}"
        line += f"; {verdict.describe_preload()}"
        self._front.log("info", "; ".join([line, *verdict.remarks]))


def open_standard_streams() -> None:
    """A socket that took the number of a closed one would get whatever is printed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
