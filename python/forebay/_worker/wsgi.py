"""A worker of WSGI threads, each with a link of its own."""

import resource
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from forebay import _native
from forebay._app import Hooks, close_thread_connections
from forebay._app.imports import after_import
from forebay._audit.audit import Audit
from forebay._databases import HOLDER, Holder, recount
from forebay._errors import AppError
from forebay._profile.sampler import Sampler
from forebay._profile.threads import ThreadSubjects
from forebay._settings import Settings
from forebay._sizing.bounds import Threads
from forebay._stacks.threads import thread_stack
from forebay._unpatched import get_ident, has_green_threads
from forebay._worker.base import Worker
from forebay._worker.control import Control
from forebay._worker.error_stream import ErrorStream
from forebay._worker.file_wrapper import FileWrapper
from forebay._worker.framework_errors import watch_framework_errors
from forebay._worker.handover import call_with_socket
from forebay._worker.link_threads import LinkThreads
from forebay._worker.main_thread import MainThread
from forebay._worker.patterns.frameworks import prepare_frameworks
from forebay._worker.patterns.watching import watch_wsgi

_LAST_MOMENT = 1.0
_NO_MORE_THREADS = (
    "the system allows no more threads; raise its limit (ulimit -u, pids.max) or lower --threads"
)
_PATCH_EARLIER = "use --interface gevent, or patch when the app is imported"


class WsgiWorker(Worker):
    def __init__(
        self, app: Callable[..., Any], hooks: Hooks, settings: Settings, audit: Audit
    ) -> None:
        super().__init__(app, hooks, settings, audit)
        self._links: dict[int, _native.WsgiLink] = {}
        self._main: MainThread | None = None
        self._is_serial = False
        self._arithmetic: Any = None

    def serve(self, control: Control) -> None:
        self._threads = self.assignment.bounds.threads or Threads(1, 1)
        errors = ErrorStream(partial(control.log, "app"))
        _make_room_for_descriptors(self._threads.max)
        self._call_timed = watch_wsgi if prepare_frameworks() else None
        self.begin_serving()
        environ = self._shared_environ(errors)
        if self.assignment.warms_up and self.settings.warm_up:
            self._warm_up(control, environ)
        self.serve_links(control, environ)
        self.end_serving()
        errors.flush()

    def _warm_up(self, control: Control, environ: dict[str, Any]) -> None:
        """On the main thread, where any app works."""
        from forebay._worker.warm_up.visits import warm_up
        from forebay._worker.warm_up.wsgi import ask

        warm_up(self.settings, control, partial(ask, self.app, environ))
        close_thread_connections()
        recount()

    def serve_links(self, control: Control, environ: dict[str, Any]) -> None:
        self.sampler = Sampler(ThreadSubjects(self._find_threads))
        if self._threads.max == 1:
            return self._take_links(control, environ)
        if has_green_threads():
            raise AppError(
                "gevent patched the worker after the app's import, as in the post-fork hook, "
                f"which is too late to run requests in greenlets; {_PATCH_EARLIER}"
            )
        after_import("gevent", _import_for_a_hub)
        self._main = MainThread(control.report)
        # The precision and rounding that the import chose are otherwise the main thread's alone.
        self._arithmetic = "decimal" in sys.modules and sys.modules["decimal"].getcontext()
        self._serial_app = self._main.wrap(self.app)
        self._is_serial = self.assignment.bounds.is_serial
        control.tell_serial_share(float(self._is_serial))
        control.on_error = self._handle_error
        with watch_framework_errors(self._handle_error):
            return self._main.work_during(partial(self._take_links, control, environ))

    def _take_links(self, control: Control, environ: dict[str, Any]) -> None:
        def serve_link(link: _native.WsgiLink) -> None:
            self._links[get_ident()] = link
            if self._arithmetic:
                sys.modules["decimal"].setcontext(self._arithmetic.copy())
            if self._is_serial:
                link.replace_app(self._serial_app)
            HOLDER.set(holder := Holder(link))
            try:
                link.serve(self.app, environ, control.report, call_with_socket, self._call_timed)
            finally:
                del self._links[get_ident()]
                holder.end()
                self._close_connections()

        has_warned = self._threads.max == 1
        threads = LinkThreads(serve_link, partial(control.report_lost_link, _NO_MORE_THREADS))
        # Signal handlers and some libraries work only on the main thread, so a lone link gets it.
        take = serve_link if self._threads.max == 1 else threads.start
        for socket, memory in control.announce():
            if not has_warned and has_green_threads():
                has_warned = True
                control.log(
                    "warning",
                    "the app applied gevent's patches while serving, so its requests stay on "
                    f"threads, which cannot share patched sockets; {_PATCH_EARLIER}",
                )
            try:
                # A link closes when its last reference goes, so none is kept here.
                take(_native.WsgiLink(socket, memory))
            except OSError as error:
                control.report_lost_link(error)
        threads.join()

    def _close_connections(self) -> None:
        """The front closes an idle link to get back the connections that its requests opened."""

        def close_unless_in_use() -> None:
            if not any(link.request for link in self._links.copy().values()):
                close_thread_connections()

        close_thread_connections()
        if self._is_serial and self._main:
            self._main.call(close_unless_in_use)
        recount()

    def _handle_error(self, traceback: str) -> None:
        """If it shows that the app needs the main thread, the next request gets that."""
        if not self._main or get_ident() not in self._links or "thread" not in traceback:
            return
        if not (finding := self.audit.find_wrong_thread(traceback)):
            return
        if self._is_serial and get_ident() in self._main.streaming:
            self._main.takes_streams = True
            finding = finding._replace(kind="main thread in a stream")
        elif self.settings.threads is None:
            self._is_serial = True
            self.control.tell_serial_share(1.0)
            for link in self._links.copy().values():
                link.replace_app(self._serial_app)
        self.inspection.tell("finding", finding=finding)

    def _find_threads(self) -> dict[int, int]:
        """By request."""
        threads = {link.request: thread for thread, link in self._links.copy().items()}
        threads.pop(0, None)
        if (main := self._main) and (caller := main.works_for):
            return {request: main.ident if it == caller else it for request, it in threads.items()}
        return threads

    def find_stacks(self, requests: Sequence[int]) -> dict[int, str]:
        threads = self._find_threads()
        running = (request for request in requests if request in threads)
        return {request: stack for request in running if (stack := thread_stack(threads[request]))}

    def end_requests(self) -> bool:
        return self.requests_over.wait(_LAST_MOMENT)

    def _shared_environ(self, errors: ErrorStream) -> dict[str, Any]:
        return {
            "wsgi.version": (1, 0),
            "wsgi.url_scheme": "http",
            "wsgi.errors": errors,
            # These say what may come to be, not what is so now.
            "wsgi.multithread": self._threads.max > 1,
            "wsgi.multiprocess": self.assignment.bounds.max_workers != 1,
            "wsgi.run_once": False,
            "wsgi.file_wrapper": FileWrapper,
            "wsgi.input_terminated": True,
            "SCRIPT_NAME": self.settings.root_path.encode().decode("latin-1"),
            "SERVER_SOFTWARE": f"forebay/{_native.VERSION}",
        }


def _import_for_a_hub() -> None:
    """After a patch, threads that made their hubs at once could hang for good on an import lock."""
    import_module("pprint")


def _make_room_for_descriptors(count: int) -> None:
    """The links must not use up the app's allowance."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if resource.RLIM_INFINITY != soft != hard:
        wanted = soft + count if hard == resource.RLIM_INFINITY else min(soft + count, hard)
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
