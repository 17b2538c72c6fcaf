"""The front, as the supervisor sees it. The server's one log is written there."""

import json
import os
import signal
import socket
import time
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from forebay import _native
from forebay._audit.verdict import Verdict
from forebay._certificate import Certificate
from forebay._channel import Channel, InFlight, Message, fit_for_the_front
from forebay._errors import ForebayError, SettingsError
from forebay._listeners import Listener
from forebay._settings import Interface, Settings
from forebay._settings.access_format import split_access_format
from forebay._settings.display import describe_app, describe_settings
from forebay._supervisor.backoff import CrashLoop
from forebay._supervisor.events import Events, describe_exit
from forebay._supervisor.front.log_outlets import LogOutlets
from forebay._supervisor.launch.own_code import OwnCode
from forebay._supervisor.launch.spawn import spawn_front

# They may hold secrets.
_NOT_FOR_THE_FRONT = ("env", "extension", "processes")
_TALLIES = {
    "worker_exits": ("crash", "timeout", "recycle", "reload", "retire"),
    "reloads": ("success", "failure"),
    "cut_off": ("request", "stream", "thread", "task", "greenlet", "timer", "child"),
}
_LONGEST_PAUSE = 4.0
_ANSWER_PATIENCE = 2.0
_MAX_SHOWN = 1000
# The front takes no order that is much longer.
_MAX_CONFIG = 10**6
_LEVELS = ("debug", "info", "warning", "error", "app")
# Of a line that is written with no front. A longer one could block on a pipe.
_MAX_UNAIDED = 500

# Its "requests", oldest first, and how many more were "omitted". None if the front did not say.
OnListing = Callable[[Message | None], None]


class Inheritance(NamedTuple):
    """What the supervisor keeps open, so that each new front can have it."""

    listeners: Sequence[Listener]
    admin: Sequence[Listener]
    wakes: Sequence[int]
    # The table of their connections.
    databases: int
    outlets: LogOutlets


class Front:
    def __init__(
        self, settings: Settings, inheritance: Inheritance, events: Events, code: OwnCode
    ) -> None:
        self.on_loss: Callable[[], None] = lambda: None
        self.on_message: Callable[[Message], None] = lambda _: None
        # How it died, if it did so while it was draining.
        self.last_failure: str | None = None
        self._inheritance = inheritance
        self._settings = settings
        self._began_at = time.time()
        self._events = events
        self._code = code
        # The latest of each order that a new front needs too.
        self._standing: dict[str, Message] = {}
        self._questions: dict[int, OnListing] = {}
        self._numbers = count()
        self._is_stopping = self._is_draining = False
        self._crash_loop = CrashLoop()
        self._pid: int | None = None
        self._tallies = {name: dict.fromkeys(labels, 0) for name, labels in _TALLIES.items()}
        self._standing["tallies"] = self._tallies
        self.check(settings)
        self._start()
        inheritance.outlets.on_pipe = lambda outlet, pipe: self.order("output", [pipe], to=outlet)

    @property
    def is_running(self) -> bool:
        return self._pid is not None

    def log(self, level: str, text: str) -> None:
        is_shown = _LEVELS.index(level) >= _LEVELS.index(self._settings.log_level)
        if self._has_room():
            self._channel.send_log(level, text)
        elif self._channel.fileno() < 0 and is_shown:
            self._inheritance.outlets.write_without_front(level, text[:_MAX_UNAIDED])

    def log_decision(self, text: str, level: str = "info", detail: str = "") -> None:
        """The status page shows it too, without the detail, which may quote anything."""
        self.log(level, text + detail)
        self.show_decision(text)

    def show_decision(self, text: str) -> None:
        """Anyone who reaches the admin port can read it, so it must not name the app's code."""
        if self._has_room():
            self.order("decision", text=fit_for_the_front(text))

    def log_printed(self, name: str, text: str) -> bool:
        """Return False if the front cannot take it now."""
        return self._has_room() and self._channel.send("printed", name=name, text=text)

    def show_processes(self, processes: list[Message]) -> bool:
        """Return False if the front cannot take it now."""
        if self._standing.get("processes", {"processes": []})["processes"] == processes:
            return True
        if self._channel.fileno() >= 0 and not self._has_room():
            return False
        self._order_for_good("processes", processes=processes)
        return True

    def count(self, tally: str, label: str, more: int = 1) -> None:
        self._tallies[tally][label] += more
        if self._has_room():
            self.order("tallies", (), **self._tallies)

    def reopen_log(self) -> None:
        outlets = self._inheritance.outlets
        if not outlets.paths:
            self.log("info", "ignoring SIGUSR1, as there is no --log-file to reopen")
        for option in outlets.paths:
            try:
                outlets.reopen(option)
            except ForebayError as error:
                self.log("error", f"{error}; the log goes on in the file that was open")
            else:
                self._send_file(option)
                self.log("info", f"reopened --{option} on SIGUSR1")

    def check(self, settings: Settings) -> None:
        """Raise what would keep `configure` from taking all of them."""
        self._inheritance.outlets.check(settings)
        if len(json.dumps(_config(settings, self._began_at))) > _MAX_CONFIG:
            raise SettingsError("the settings come to over 1 MB; remove some routes or mounts")

    def configure(self, settings: Settings) -> None:
        old, self._settings = self._settings, settings
        if (config := _config(settings, self._began_at)) != _config(old, self._began_at):
            empties_cache = _cache_rules(old) != _cache_rules(settings)
            self.order("settings", config=config, empties_cache=empties_cache)
            if plan := self._standing.get("plan"):
                self.order("plan", (), **plan)
        try:
            self._inheritance.outlets.use(settings, self._send_file)
        except ForebayError as error:
            self.log("error", f"{error}; the log goes on in the file that was open")

    def plan(self, verdict: Verdict, app_size: int, in_effect: dict[str, str]) -> None:
        bounds = verdict.bounds
        self._order_for_good(
            "plan",
            min_workers=bounds.min_workers,
            max_workers=bounds.max_workers,
            threads=bounds.threads,
            app_size=app_size,
            is_preloaded=verdict.is_preloaded,
            cannot_overlap=verdict.cannot_overlap,
            is_serial=bounds.is_serial,
            findings={
                "with_code": _sentences(verdict, str),
                "without_code": _sentences(verdict, verdict.without_code),
                "settings": in_effect,
            },
        )

    def use_certificate(self, number: int, certificate: Certificate) -> None:
        self._order_for_good(f"certificate {number}", number=number, **certificate._asdict())

    def use_roots(self, purpose: str, roots: str) -> None:
        self._order_for_good(f"{purpose}_roots", roots=roots)

    def accept(self, interface: Interface | None) -> None:
        self._order_for_good("accept", interface="wsgi" if interface == "gevent" else interface)

    def set_broken(self, traceback: str | None) -> None:
        self._order_for_good("broken", text=traceback and fit_for_the_front(traceback))

    def keep_ledger(self, is_kept: bool) -> None:
        self._order_for_good("ledger", is_kept=is_kept)

    def tell_starts(self, reserved: int | None, is_failing: bool) -> None:
        self._order_for_good("starts", reserved=reserved, is_failing=is_failing)

    def tell_background(self, pid: int | None, has_work: bool) -> None:
        if self._has_room():
            self.order("background", pid=pid, has_work=has_work)

    def order(self, kind: str, descriptors: Sequence[int] = (), **fields: object) -> bool:
        """For this front alone. forebay-front's `server/orders.rs` lists orders and questions.

        Return whether it was sent.
        """
        return self._channel.send(kind, descriptors, **fields)

    def give_worker(self, channel: int, **fields: object) -> bool:
        """Return whether it was sent. The caller may then close the descriptor."""
        is_sent = self.order("worker", [channel], **fields)
        if is_sent and not _native.LINUX_CALLS:
            in_flight = InFlight([channel])
            self.ask("nothing", lambda _: in_flight.release())
        return is_sent

    def ask(
        self, question: object, on_answer: OnListing, patience: float = _ANSWER_PATIENCE
    ) -> None:
        """The answer comes when every earlier order has been carried out."""
        number = next(self._numbers)
        self._questions[number] = on_answer
        is_sent = self._has_room() and self._channel.send("ask", number=number, question=question)
        self._events.call_later(patience * is_sent, lambda: self._settle(number, None))

    def read_messages(self) -> None:
        for message in self._channel.received():
            if message["type"] == "answer":
                self._settle(message["number"], message["answer"])
            else:
                self.on_message(message)
        if self._channel.has_ended:
            self._events.unwatch(self._channel.fileno())

    def leave(self) -> None:
        self._order_for_good("leave")

    def drain(self, is_interrupt: bool) -> None:
        self._is_stopping = self._is_draining = True
        self.order("stop", is_interrupt=is_interrupt)

    def hang_up(self) -> None:
        """The front then writes what is left of the log, and exits."""
        self._is_stopping, self._is_draining = True, False
        self._close_channel()

    def kill(self) -> None:
        if self._pid is not None:
            os.kill(self._pid, signal.SIGKILL)

    def _send_file(self, option: str) -> None:
        file = self._inheritance.outlets.files.get(option)
        has_file = file is not None
        self.order("reopen", [] if file is None else [file], file=option, has_file=has_file)

    def _has_room(self) -> bool:
        """A front that has been suspended must not hold up the supervisor."""
        return self._channel.fileno() >= 0 and self._channel.has_room()

    def _order_for_good(self, kind: str, **fields: object) -> None:
        """Where several of a kind stand together, a second word tells them apart."""
        if self._standing.get(kind) != fields:
            self._standing[kind] = fields
            self.order(kind.split()[0], (), **fields)

    def _settle(self, number: int, listing: Message | None) -> None:
        if on_answer := self._questions.pop(number, None):
            on_answer(listing)

    def _start(self) -> None:
        self._started_at = self._events.now()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._pid = spawn_front(self._code, theirs.fileno())
            self._channel = Channel(ours.detach())
        self._events.watch_child(self._pid, self._handle_exit)
        self._events.watch(self._channel.fileno(), self.read_messages)
        listeners, admin, wakes, databases, outlets = self._inheritance
        options, files = list(outlets.files), list(outlets.files.values())
        config = _config(self._settings, self._began_at)
        self.order("start", files, version=_native.VERSION, config=config, files=options)
        for outlet, pipe in outlets.from_app.items():
            self.order("output", [pipe], to=outlet)
        for listener in admin:
            self.order("admin", [listener.socket.fileno()])
        for listener in listeners:
            self.order("listen", [listener.socket.fileno()], scheme=listener.scheme)
        for descriptor in wakes:
            self.order("wakes", [descriptor])
        self.order("databases", [databases])
        for kind, fields in self._standing.items():
            self.order(kind.split()[0], (), **fields)

    def _close_channel(self) -> None:
        self._events.unwatch(self._channel.fileno())
        self._channel.close()

    def _handle_exit(self, status: int | None) -> None:
        self._pid, ending = None, f"the front {describe_exit(status)}"
        self._close_channel()
        for number in list(self._questions):
            self._settle(number, None)
        if self._is_draining and status:
            self.last_failure = f"{ending} during the stop, with its connections"
            self.log("error", self.last_failure)
            self.on_loss()
        if self._is_stopping:
            return
        if "accept" not in self._standing:
            raise ForebayError(ending)
        self.on_loss()
        self._restart_soon(f"{ending}, with its connections")

    def _restart_soon(self, cause: str, may_hurry: bool = True) -> None:
        self._crash_loop.handle_death(self._started_at, self._events.now())
        pause = self._crash_loop.pause(_LONGEST_PAUSE)
        if self._crash_loop.is_on or not may_hurry:
            self.log("error", f"{cause}; it keeps dying, so the next try is in {pause:g}s")
            self._events.call_later(pause, lambda: self._restart(cause))
        else:
            self._restart(cause)

    def _restart(self, cause: str) -> None:
        if self._is_stopping:
            return
        try:
            self._start()
        except (ForebayError, OSError) as error:
            self._restart_soon(f"the front did not start: {error}", may_hurry=False)
        else:
            self.log_decision(f"{cause}; restarted it", "error")
            self._code.check_for_upgrade()


def _sentences(verdict: Verdict, reword: Callable[[str], str]) -> Message:
    return {
        "all": [*map(reword, verdict.sentences)],
        "one_process": verdict.one_process and reword(verdict.one_process),
        "one_at_a_time": verdict.one_at_a_time and reword(verdict.one_at_a_time),
    }


def _cache_rules(settings: Settings) -> object:
    """Other keys of a route act before the cache, and so on stored replies too."""
    keys = ("host", "path", "cache", "rewrite")
    routes = [[it.get(key) for key in keys] for it in settings.routes if it.keys() & keys[2:]]
    return settings.cache, routes


def _config(settings: Settings, started_at: float) -> Message:
    config = {name: it for name, it in settings.to_json().items() if name not in _NOT_FOR_THE_FRONT}
    config["otel"] = settings.otel if settings.traces else None
    config["about"] = _about(settings, started_at)
    config["access_log_format"] = split_access_format(settings.access_log_format or "")
    # The front takes only UTF-8. A path that is not has been refused, unless the front ignores it.
    fit: Message = json.loads(json.dumps(config, ensure_ascii=False).encode(errors="replace"))
    return fit


def _about(settings: Settings, started_at: float) -> Message:
    shown = [
        {key: fit_for_the_front(text, _MAX_SHOWN) for key, text in setting.items()}
        for setting in describe_settings(settings)
    ]
    app = fit_for_the_front(describe_app(settings.app), _MAX_SHOWN)
    return {"app": app, "started_at": started_at, "settings": shown}
