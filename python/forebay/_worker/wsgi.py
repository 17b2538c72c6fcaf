"""A worker of WSGI threads, each with a link of its own."""

import resource
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from forebay import _native
from forebay._app import Hooks
from forebay._errors import AppError
from forebay._settings import Interface, Settings
from forebay._sizing import choose_bounds, has_engineio
from forebay._stacks.threads import thread_stack
from forebay._unpatched import get_ident, has_green_threads
from forebay._worker.base import Worker
from forebay._worker.control import Control
from forebay._worker.error_stream import ErrorStream
from forebay._worker.file_wrapper import FileWrapper
from forebay._worker.handover import call_with_socket
from forebay._worker.link_threads import LinkThreads
from forebay._worker.turns import Turns

_LAST_MOMENT = 1.0
_PATCH_EARLIER = "use --interface gevent, or patch when the app is imported"


class WsgiWorker(Worker):
    interface: Interface = "wsgi"

    def __init__(self, app: Callable[..., Any], hooks: Hooks, settings: Settings) -> None:
        super().__init__(app, hooks, settings)
        self._links: dict[int, _native.WsgiLink] = {}
        bounds = choose_bounds(settings, self.interface, has_engineio())
        self._max_workers = bounds.max_workers
        self._max_threads = bounds.threads.max if bounds.threads else 1
        self._tunes_turns = bounds.threads is not None and bounds.threads.min < self._max_threads

    def serve(self, control: Control) -> None:
        errors = ErrorStream(partial(control.log, "app"))
        _make_room_for_descriptors(self._max_threads)
        self.serve_links(control, self._shared_environ(errors))
        self.requests_over.set()
        errors.flush()

    def serve_links(self, control: Control, environ: dict[str, Any]) -> None:
        def serve_link(link: _native.WsgiLink) -> None:
            self._links[get_ident()] = link
            if self._tunes_turns:
                turns.add(link)
            try:
                link.serve(self.app, environ, control.report, call_with_socket)
            finally:
                del self._links[get_ident()]
                turns.remove(link)

        if self._max_threads > 1 and has_green_threads():
            raise AppError(
                "gevent patched the worker after the app's import, as in the post-fork hook, "
                f"which is too late to run requests in greenlets; {_PATCH_EARLIER}"
            )
        has_warned = self._max_threads == 1
        threads = LinkThreads(serve_link)
        turns = Turns(threads, control.log)
        # Signal handlers and some libraries work only on the main thread, so a lone link gets it.
        take = serve_link if self._max_threads == 1 else threads.start
        for socket, memory in control.announce(wait=turns.wait if self._tunes_turns else None):
            # In a pile-up each link takes long, and there may be no end to those that have come.
            turns.look()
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
            except (RuntimeError, MemoryError):
                control.report_lost_link(
                    "the system allows no more threads; "
                    "raise its limit (ulimit -u, pids.max) or lower --threads"
                )
        turns.restore()
        threads.join()

    def find_stacks(self, requests: Sequence[int]) -> dict[int, str]:
        threads = {link.request: thread for thread, link in self._links.copy().items()}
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
            "wsgi.multithread": self._max_threads > 1,
            "wsgi.multiprocess": self._max_workers != 1,
            "wsgi.run_once": False,
            "wsgi.file_wrapper": FileWrapper,
            "wsgi.input_terminated": True,
            "SCRIPT_NAME": self.settings.root_path.encode().decode("latin-1"),
            "SERVER_SOFTWARE": f"forebay/{_native.VERSION}",
        }


def _make_room_for_descriptors(count: int) -> None:
    """The links must not use up the app's allowance."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if resource.RLIM_INFINITY != soft != hard:
        wanted = soft + count if hard == resource.RLIM_INFINITY else min(soft + count, hard)
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
