"""The server's life: start, serve, drain, end."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from signal import Signals

from forebay._listeners import Listener, open_listeners
from forebay._settings import Settings
from forebay._sizing import Bounds, describe_budget
from forebay._supervisor.events import Events, taking_signals
from forebay._supervisor.front import Front
from forebay._supervisor.pool import Pool

# Once its workers are killed: for the front to tell their clients, then for it to write its log.
_LAST_REPLIES = 0.25
_LAST_WORDS = 1.0


def supervise(settings: Settings) -> None:
    """Serve until told to stop. Raises `ForebayError` if the server cannot start or go on."""
    _open_standard_streams()
    with ExitStack() as stack:
        listeners = open_listeners(settings.bind)
        for listener in listeners:
            stack.callback(listener.close)
        supervisor = _Supervisor(settings, listeners, stack.enter_context(taking_signals()))
        stack.callback(supervisor.end)
        supervisor.serve()
        supervisor.drain()


class _Supervisor:
    def __init__(self, settings: Settings, listeners: Sequence[Listener], events: Events) -> None:
        self._settings = settings
        self._listeners = listeners
        self._events = events
        self._front = Front(settings, listeners, events)
        self._pool = Pool(settings, self._front, events)
        self._front.on_restart = self._pool.handle_front_restart
        self._front.on_message = self._pool.handle_front_message
        self._stop_signal: Signals | None = None
        self._was_interrupted = False
        self._is_urgent = False

    def serve(self) -> None:
        for warning in self._settings.warnings:
            self._front.log("warning", warning)
        self._run_until(lambda: self._pool.has_started or self._stop_signal is not None)
        interface, bounds = self._pool.interface, self._pool.bounds
        if interface and bounds and not self._stop_signal:
            self._front.accept(interface)
            for warning in bounds.warnings:
                self._front.log("warning", warning)
            self._front.log("info", self._ready_line(interface, bounds))
        self._run_until(lambda: self._stop_signal is not None)

    def drain(self) -> None:
        timeout = self._settings.graceful_timeout
        if not self._is_urgent and self._stop_signal:
            self._front.log(
                "info",
                f"stopping on {self._stop_signal.name}: requests have {timeout:g}s to finish",
            )
        self._pool.stop()
        self._front.drain()
        for listener in self._listeners:
            listener.close()
        self._run_until(lambda: self._has_ended() or self._is_urgent, timeout)
        if self._is_urgent:
            self._front.log("info", "stopping at once")
        elif not self._has_ended():
            self._front.log(
                "warning", f"ending what is still running after {timeout:g}s (--graceful-timeout)"
            )
        self._pool.kill_workers()
        self._run_until(self._has_ended, _LAST_REPLIES)

    def end(self) -> None:
        """Leave no process behind, whatever has happened."""
        self._pool.kill_workers()
        self._front.hang_up()
        self._run_until(self._has_ended, _LAST_WORDS)
        self._pool.kill_all()
        self._front.kill()
        self._run_until(self._has_ended, _LAST_WORDS)

    def _has_ended(self) -> bool:
        return self._pool.is_empty and not self._front.is_running

    def _run_until(self, is_done: Callable[[], bool], timeout: float = float("inf")) -> None:
        deadline = time.monotonic() + timeout
        while not is_done() and (remaining := deadline - time.monotonic()) > 0:
            due = self._pool.tend()
            for signal in self._events.wait(remaining if due is None else min(due, remaining)):
                self._handle_signal(signal)

    def _handle_signal(self, signal: Signals) -> None:
        if signal in (Signals.SIGHUP, Signals.SIGUSR1):
            self._front.log("info", f"ignoring {signal.name}")
            return
        self._stop_signal = self._stop_signal or signal
        is_interrupt = signal is Signals.SIGINT
        self._is_urgent |= signal is Signals.SIGQUIT or (is_interrupt and self._was_interrupted)
        self._was_interrupted |= is_interrupt

    def _ready_line(self, interface: str, bounds: Bounds) -> str:
        urls = ", ".join(listener.url for listener in self._listeners)
        each = ", each" if bounds.max_workers != 1 else ""
        runs_on = bounds.threads.describe() if bounds.threads else self._pool.loop
        line = f"ready on {urls} serving {self._settings.app} ({interface.upper()}): "
        line += f"{bounds.describe_workers()}{each} with {runs_on}"
        line += f", sized for {describe_budget(self._settings)}"
        if preload := self._pool.preload:
            line += f"; {'preloaded' if preload.enabled else 'not preloaded'}, as {preload.reason}"
        return "; ".join([line, *bounds.remarks(self._settings)])


def _open_standard_streams() -> None:
    """A socket that took the number of a closed one would get whatever is printed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
