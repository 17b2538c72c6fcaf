"""Looks at the app once it is loaded, and again once its lifespan has started."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from forebay._app import LoadedApp, close_connection_pools, close_thread_connections
from forebay._audit import libraries
from forebay._audit.background import Background
from forebay._audit.descriptors import Descriptors, count_sqlite_files
from forebay._audit.evaluator import TooMuchCode
from forebay._audit.files import find_in_files
from forebay._audit.finding import Finding, Place, shortlist
from forebay._audit.heap import Heap
from forebay._audit.library_state import django_settings, find_library_state, in_memory_database
from forebay._audit.mounts import find_unknown_apps
from forebay._audit.own_code import ImportRecorder, OwnCode
from forebay._audit.reading import Reading
from forebay._audit.running import Work, find_running
from forebay._audit.snapshot import Snapshot
from forebay._audit.start_up import find_in_start_up
from forebay._audit.wrong_thread import find_wrong_thread
from forebay._gil import gil
from forebay._introspect import elements_of, package_of
from forebay._lenient import list_directory
from forebay._settings import Settings

_SETTINGS_DEPTH = 5


class Audit:
    """Construct it before the import. It runs, imports and changes none of the app."""

    def __init__(self, settings: Settings) -> None:
        hooks = filter(None, (settings.post_fork, settings.worker_exit))
        self._hooks = [hook.replace(":", ".").rpartition(".")[2] for hook in hooks]
        self._recorder = ImportRecorder(package_of(settings.app.partition(":")[0]))
        self._heap = Heap()
        self._snapshot: Snapshot | None = None
        self.set_baseline()
        gil.watch()

    def set_baseline(self) -> None:
        """What is open or running now is not from the app's start."""
        self._descriptors, self._background = Descriptors(), Background()

    def after_import(self, loaded: LoadedApp, runs_lifespan: bool) -> list[Finding]:
        """It ends by freezing the heap: collections then leave its pages shared between forks."""
        self._recorder.stop()
        self._loaded = loaded
        self._own = OwnCode(vars(loaded.module), loaded.app, self._recorder.bodies)
        self._recorder.bodies = {}
        # Whatever fails to close is still open, and is reported.
        close_thread_connections()
        close_connection_pools()
        gc.unfreeze()
        # A lifespan that is about to run will show for itself what it starts.
        findings = self._look({}, None, has_started=runs_lifespan or loaded.interface != "asgi")
        if not runs_lifespan:
            self._heap = Heap()
        self._heap.keep_what_was_asked_for()
        gc.freeze()
        return findings

    def after_lifespan(self, state: dict[str, Any], loop: Any) -> list[Finding]:
        self._own.find_modules()
        findings = self._look(state, loop, has_started=True)
        self._heap = Heap()
        # It comes after the fork.
        return [finding for finding in findings if finding.kind != "no fork"]

    def begin_serving(self) -> None:
        if self._snapshot:
            self._snapshot.take()

    def find_changes(self) -> list[Finding]:
        """What has changed since the worker began to serve. Any thread may ask, as of the rest."""
        return shortlist(self._snapshot.find_changes()) if self._snapshot else []

    def find_work(self, loop: Any) -> list[Work]:
        """What the app has running, other than what each process has for itself."""
        return [work for work in find_running(self._own, loop) if work.is_the_apps]

    def find_wrong_thread(self, traceback: str) -> Finding | None:
        return find_wrong_thread(self._own, traceback)

    def find_gil(self) -> list[Finding]:
        if not (module := gil.needed_by):
            return []
        place = self._own.locate(module, package_of(module))
        return [Finding("GIL", place, f"leads to the import of {module}")]

    def _look(self, state: dict[str, Any], loop: Any, has_started: bool) -> list[Finding]:
        own, findings = self._own, self.find_gil()
        # A collection would go through the whole heap, and run the app's finalizers.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            # Those that come before a failure are kept.
            findings.extend(self._find(state, loop, has_started))
        except TooMuchCode as error:
            findings += _doubt(own.place(error.args[0], 0), "is where the audit ran out of time")
        except Exception as error:
            place, text = own.locate(), f"could not be audited ({type(error).__name__})"
            findings += [*_doubt(place, text), Finding("no fork", place, text)]
        finally:
            if was_collecting:
                gc.enable()
        for file, why in own.unreadable.items():
            findings += _doubt(own.place_at(file, 1), f"{why}, so the audit cannot read it")
        if self._heap.instances(*libraries.NEED_THREADS):
            findings = [finding for finding in findings if finding.kind != "shared data"]
        return shortlist(findings)

    def _find(self, state: dict[str, Any], loop: Any, has_started: bool) -> Iterator[Finding]:
        own, heap = self._own, self._heap
        leftovers = self._descriptors.find()
        heap.take_stock()
        yield from (Finding(kind, own.locate(*hints), text) for kind, text, hints in leftovers)
        yield from find_library_state(own, heap)
        yield from self._background.find(own, loop)
        opened = sum(map(_is_open, heap.instances("sqlite3.Connection")))
        if opened and opened > count_sqlite_files():
            yield from in_memory_database(own, "connect")
        yield from find_unknown_apps(own, heap, self._loaded.app)

        _find_what_django_imports_later(own)
        reading = Reading(own, heap, state, self._loaded.factory, self._hooks)
        yield from reading.find(has_started)
        yield from find_in_files(reading)
        yield from find_in_start_up(reading, has_started)
        self._snapshot = Snapshot(reading)


def _doubt(place: Place, text: str) -> list[Finding]:
    return [Finding("state", place, text), Finding("main thread", place, text)]


def _is_open(connection: Any) -> bool:
    sqlite = sys.modules["sqlite3"]
    with suppress(sqlite.Error):
        return bool(vars(sqlite.Connection)["total_changes"].__get__(connection) >= 0)
    return False


def _find_what_django_imports_later(own: OwnCode) -> None:
    """Settings name context processors and backends by strings, and tags are searched for."""
    if not (values := list(django_settings().values())):
        return
    for _ in range(_SETTINGS_DEPTH):
        for name in [value for value in values if type(value) is str and "." in value]:
            if name.partition(".")[0] in own.namespaces:
                _ = own.find(name) or own.find(name.rpartition(".")[0])
        values = [each for value in values for each in elements_of(value, 1000) or ()]
    for package, namespace in list(own.namespaces.items()):
        for directory in namespace.get("__path__", ()):
            for file in list_directory(os.path.join(directory, "templatetags")):
                own.find(f"{package}.templatetags.{file.removesuffix('.py')}")
