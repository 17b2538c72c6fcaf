"""A worker of WSGI threads, each with a link of its own."""

import resource
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from forebay import _native
from forebay._settings import Settings
from forebay._sizing import choose_bounds, has_engineio
from forebay._worker.base import Worker
from forebay._worker.control import Control
from forebay._worker.error_stream import ErrorStream
from forebay._worker.file_wrapper import FileWrapper
from forebay._worker.link_threads import LinkThreads


class WsgiWorker(Worker):
    def __init__(self, app: Callable[..., Any], settings: Settings) -> None:
        super().__init__(app, settings)
        bounds = choose_bounds(settings, "wsgi", has_engineio())
        self._max_workers = bounds.max_workers
        self._max_threads = bounds.threads.max if bounds.threads else 1

    def serve(self, control: Control) -> None:
        errors = ErrorStream(partial(control.log, "app"))
        environ = self._shared_environ(errors)

        def serve_link(link: _native.WsgiLink) -> None:
            link.serve(self.app, environ, control.report)

        threads = LinkThreads(serve_link)
        # Signal handlers and some libraries work only on the main thread, so a lone link gets it.
        take = serve_link if self._max_threads == 1 else threads.start
        _make_room_for_descriptors(self._max_threads)
        for descriptors in control.announce():
            try:
                # A link closes when its last reference goes, so none is kept here.
                take(_native.WsgiLink(*descriptors))
            except OSError as error:
                control.report_lost_link(error)
            except (RuntimeError, MemoryError):
                control.report_lost_link(
                    "the system allows no more threads; "
                    "raise its limit (ulimit -u, pids.max) or lower --threads"
                )
        threads.join()
        errors.flush()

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
            "SCRIPT_NAME": "",
            "SERVER_SOFTWARE": f"forebay/{_native.VERSION}",
        }


def _make_room_for_descriptors(count: int) -> None:
    """The links must not use up the app's allowance."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if resource.RLIM_INFINITY != soft != hard:
        wanted = soft + count if hard == resource.RLIM_INFINITY else min(soft + count, hard)
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
