"""Keeps as many workers as the front wants."""

import time

from forebay._app import Preload, decide_preload
from forebay._channel import Message
from forebay._errors import AppError, ForebayError, SettingsError
from forebay._settings import Interface, Settings
from forebay._sizing import Bounds, check_memory, choose_bounds
from forebay._supervisor.app_process import AppProcess, State
from forebay._supervisor.events import Events, describe_exit
from forebay._supervisor.front import Front

_ERRORS = {error.exit_status: error for error in (ForebayError, SettingsError, AppError)}
# The pause before another try doubles with each start that fails.
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 10.0
# Workers that die as soon as they serve are replaced no more often than this.
_SHORTEST_LIFE = 0.1
# Its requests have had their time, and its memory is needed.
_CUT_OFF_PATIENCE = 2.0


class Pool:
    def __init__(self, settings: Settings, front: Front, events: Events) -> None:
        self.interface: Interface | None = None
        self.preload: Preload | None = None
        self.bounds: Bounds | None = None
        # The event loop that ASGI workers run, such as "uvloop".
        self.loop: str | None = None
        # Until the first workers serve, a failure ends the server. After that it is tried again.
        self.has_started = False
        self._settings = settings
        self._front = front
        self._events = events
        self._wanted = settings.min_workers
        self._processes: list[AppProcess] = []
        self._deadlines: dict[AppProcess, float] = {}
        self._pause = _FIRST_PAUSE
        self._paused_until = 0.0
        self._is_stopping = False

    @property
    def is_empty(self) -> bool:
        return not self._processes

    def tend(self) -> float | None:
        """Do what is due, and return the seconds until more will be."""
        now = time.monotonic()
        for process, deadline in list(self._deadlines.items()):
            if now >= deadline:
                del self._deadlines[process]
                process.kill()
        if self._is_stopping:
            # The template goes last, since its `atexit` may remove what workers use.
            if self._processes == self._in(State.TEMPLATE):
                for template in self._processes:
                    template.close_channel()
        elif now >= self._paused_until:
            try:
                self._start_missing()
            except ForebayError as error:
                self._handle_failure(error)
            except OSError as error:
                self._handle_failure(ForebayError(f"cannot start a worker: {error.strerror}"))
        times = [*self._deadlines.values(), self._paused_until]
        return min((when - now for when in times if when > now), default=None)

    def handle_front_message(self, message: Message) -> None:
        if message["type"] == "want":
            self._wanted = message["workers"]
            return
        for worker in self._in(State.SERVING, State.LEAVING):
            if worker.pid == message["pid"]:
                worker.state = State.LEAVING
                if message["type"] == "retired":
                    self._set_deadline(worker, is_cut_off=message["is_cut_off"])

    def handle_front_restart(self) -> None:
        """Every link has closed, so the workers exit once the app is done with what it has."""
        self._wanted = self._settings.min_workers
        for worker in self._in(State.SERVING, State.LEAVING):
            worker.state = State.LEAVING
            self._set_deadline(worker)

    def stop(self) -> None:
        """Start no more. The front tells the workers when to go."""
        self._is_stopping = True
        for process in self._in(State.IMPORTING, State.STARTING):
            process.kill()

    def kill_workers(self) -> None:
        self._is_stopping = True
        for process in self._processes:
            if process.state is not State.TEMPLATE:
                process.kill()

    def kill_all(self) -> None:
        for process in self._processes:
            process.kill()

    def _in(self, *states: State) -> list[AppProcess]:
        return [process for process in self._processes if process.state in states]

    def _set_deadline(self, worker: AppProcess, is_cut_off: bool = False) -> None:
        seconds = self._settings.graceful_timeout
        if is_cut_off:
            seconds = min(seconds, _CUT_OFF_PATIENCE)
        self._deadlines.setdefault(worker, time.monotonic() + seconds)

    def _start_missing(self) -> None:
        coming = self._in(State.IMPORTING, State.STARTING, State.SERVING)
        missing = (self._wanted if self.has_started else self._settings.min_workers) - len(coming)
        template = next(iter(self._in(State.TEMPLATE)), None)
        may_preload = self.preload.enabled if self.preload else self._settings.preload is not False
        if may_preload and not template:
            missing = 0 if self._in(State.IMPORTING) else min(missing, 1)
        for _ in range(missing):
            process = AppProcess(self._events, self._handle_message, self._handle_exit)
            if template:
                process.fork_from(template)
            else:
                process.spawn(self._settings)
            self._processes.append(process)

    def _handle_message(self, process: AppProcess, message: Message) -> None:
        if message["type"] == "log":
            self._front.log(message["level"], message["text"])
        elif process.state is State.LEAVING:
            pass
        elif message["type"] == "loaded":
            self._handle_loaded(process, message)
        elif message["type"] == "ready":
            process.state, process.pid = State.SERVING, message["pid"]
            self._front.add_worker(process.channel, message["pid"])
            process.close_channel()
            self.loop, self._pause = message["loop"], _FIRST_PAUSE
            self.has_started |= len(self._in(State.SERVING)) >= self._settings.min_workers
        elif message["type"] == "failed":
            process.kill()
            self._handle_failure(_ERRORS[message["exit_status"]](message["text"]))

    def _handle_loaded(self, process: AppProcess, loaded: Message) -> None:
        interface, size = loaded["interface"], loaded["size"]
        if self.interface not in (None, interface):
            process.kill()
            self._handle_failure(AppError(f"the app is now {interface.upper()}; restart forebay"))
            return
        self.interface = interface
        self.bounds = self.bounds or choose_bounds(
            self._settings, interface, loaded["has_engineio"]
        )
        before = self.preload
        if self.preload is None or self.preload.enabled:
            self.preload = decide_preload(self._settings, loaded["hazards"], size)
        if before is None:
            try:
                check_memory(self._settings, size, self.preload.enabled)
            except SettingsError:
                process.kill()
                raise
        if before is None or before.enabled != self.preload.enabled:
            self._front.plan(self.bounds, size, self.preload.enabled)
        if self.preload.enabled:
            process.state = State.TEMPLATE
        else:
            process.state = State.STARTING
            process.channel.send("become")

    def _handle_exit(self, process: AppProcess, status: int | None) -> None:
        # The front may already have said that this exit is expected.
        self._front.read_messages()
        self._processes.remove(process)
        self._deadlines.pop(process, None)
        ending = describe_exit(status)
        if process.state is State.LEAVING or (self._is_stopping and not status):
            return
        if process.state is State.IMPORTING:
            self._handle_failure(AppError(f"the process importing {self._settings.app} {ending}"))
        elif process.state is State.STARTING:
            self._handle_failure(AppError(f"a worker {ending} before it was ready"))
        elif process.state is State.TEMPLATE:
            sequel = "" if self._is_stopping else "; the next worker will import the app again"
            self._front.log("error", f"the template (pid {process.pid}) {ending}{sequel}")
        else:
            sequel = "" if self._is_stopping else "; replacing it"
            self._front.log("error", f"worker {process.pid} {ending}{sequel}")
            # What kept an extra worker from starting may have been this one, by holding a port.
            self._paused_until = process.started_at + _SHORTEST_LIFE

    def _handle_failure(self, error: ForebayError) -> None:
        if self._is_stopping:
            return
        if not self.has_started:
            raise error
        text = f"a worker did not start; next try in {self._pause:g}s: {error}"
        if len(self._in(State.SERVING)) == 1 == self._settings.min_workers:
            text += "\nif the app cannot run twice at once, give --workers 1 --threads auto"
        self._front.log("error", text)
        self._paused_until = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
