"""A worker of WSGI threads, each with a link of its own."""

import resource
import threading
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from forebay import _native
from forebay._errors import ForebayError
from forebay._worker.base import Worker
from forebay._worker.control import Control
from forebay._worker.error_stream import ErrorStream
from forebay._worker.file_wrapper import FileWrapper


class WsgiWorker(Worker):
    def serve(self, control: Control) -> None:
        count = self.settings.thread_count
        errors = ErrorStream(partial(control.log, "app"))
        environ = self._shared_environ(errors)
        links: SimpleQueue[_native.WsgiLink | None] = SimpleQueue()

        def serve_a_link() -> None:
            if link := links.get():
                link.serve(self.app, environ, control.report)

        # Signal handlers and some libraries work only on the main thread, so a lone link gets it.
        # The threads are not daemons, or those that the app starts would be too.
        threads = [
            threading.Thread(target=serve_a_link, name=f"forebay-{number}")
            for number in range(count if count > 1 else 0)
        ]
        _make_room_for_descriptors(len(threads))
        try:
            _start(threads)
            for descriptors in control.announce(count, f"{count} thread{'s' * (count > 1)}"):
                links.put(_native.WsgiLink(*descriptors))
        finally:
            for _ in range(count):
                links.put(None)
        if not threads:
            serve_a_link()
        for thread in threads:
            thread.join()
        errors.flush()

    def _shared_environ(self, errors: ErrorStream) -> dict[str, Any]:
        return {
            "wsgi.version": (1, 0),
            "wsgi.url_scheme": "http",
            "wsgi.errors": errors,
            "wsgi.multithread": self.settings.thread_count > 1,
            # Unless it is pinned, the number of workers is not a promise.
            "wsgi.multiprocess": self.settings.workers != 1,
            "wsgi.run_once": False,
            "wsgi.file_wrapper": FileWrapper,
            "wsgi.input_terminated": True,
            "SCRIPT_NAME": "",
            "SERVER_SOFTWARE": f"forebay/{_native.VERSION}",
        }


def _start(threads: list[threading.Thread]) -> None:
    for started, thread in enumerate(threads):
        try:
            thread.start()
        except RuntimeError:
            raise ForebayError(
                f"the system allowed only {started} of {len(threads)} threads; lower --threads"
            ) from None


def _make_room_for_descriptors(count: int) -> None:
    """The links must not use up the app's allowance."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if resource.RLIM_INFINITY != soft != hard:
        wanted = soft + count if hard == resource.RLIM_INFINITY else min(soft + count, hard)
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
