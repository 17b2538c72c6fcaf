"""Runs a WSGI app on the main thread, for links that are served by other threads.

Only an open event stream or WebSocket stays on its link's thread, so that it holds up no request.
"""

import contextvars
from _queue import SimpleQueue
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from forebay._databases import HOLDER
from forebay._unpatched import allocate_lock, get_ident, start_new_thread

_END = object()


class MainThread:
    def __init__(self, report: Callable[[str, BaseException], None]) -> None:
        self.ident = get_ident()
        # The thread whose job it is running.
        self.works_for: int | None = None
        self.takes_streams = False
        # The threads whose present request has become a stream.
        self.streaming: set[int] = set()
        self.context = contextvars.copy_context()
        self._report = report
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def work_during(self, task: Callable[[], None]) -> None:
        """Run the task on another thread, and take jobs until it ends."""
        outcome = _Outcome(task)

        def run() -> None:
            outcome.run()
            self._jobs.put(None)

        start_new_thread(run, ())
        while True:
            # The app's signal handlers run here.
            try:
                if (job := self._jobs.get()) is None:
                    break
                job()
            except BaseException as error:
                self._report("a signal handler", error)
        outcome.get()

    def wrap(self, app: Callable[..., Any]) -> Callable[..., Any]:
        def on_main_thread(environ: dict[str, Any], start_response: Callable[..., Any]) -> Any:
            self.streaming.discard(get_ident())
            if "gunicorn.socket" in environ and not self.takes_streams:
                self.streaming.add(get_ident())
                return app(environ, start_response)
            environ["wsgi.multithread"] = False
            reply = _Reply(self, start_response)
            body = reply.body = reply.call(partial(app, environ, reply.start))
            is_inert = type(body) is list or type(body) is environ["wsgi.file_wrapper"]
            return body if is_inert else reply

        return on_main_thread

    def call(self, function: Callable[[], Any]) -> Any:
        outcome, caller = _Outcome(function), get_ident()

        def job() -> None:
            self.works_for = caller
            outcome.run()
            self.works_for = None

        self._jobs.put(job)
        return outcome.get()


class _Reply:
    def __init__(self, main: MainThread, start_response: Callable[..., Any]) -> None:
        self._main = main
        self._start_response = start_response
        # What the app sets there must follow a stream to its thread.
        self._context = main.context.copy()
        self._context.run(HOLDER.set, HOLDER.get())
        self._is_event_stream = False
        self.body: Any = None

    def start(self, status: str, headers: Any, *arguments: Any, **keywords: Any) -> Any:
        write = self._start_response(status, headers, *arguments, **keywords)
        kinds = (value.lower() for name, value in headers if name.lower() == "content-type")
        self._is_event_stream = next(kinds, "").startswith("text/event-stream")
        return write

    def call(self, function: Callable[[], Any]) -> Any:
        if self._is_event_stream and not self._main.takes_streams:
            self._main.streaming.add(get_ident())
            return self._context.run(function)
        return self._main.call(partial(self._context.run, function))

    def __iter__(self) -> Iterator[bytes]:
        chunks = self.call(partial(iter, self.body))
        while (chunk := self.call(partial(next, chunks, _END))) is not _END:
            yield chunk

    def close(self) -> None:
        if hasattr(self.body, "close"):
            self.call(self.body.close)


class _Outcome:
    """What a function returns or raises on one thread, for another to wait for."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function
        self._error: BaseException | None = None
        self._unfinished = allocate_lock()
        self._unfinished.acquire()

    def run(self) -> None:
        try:
            self._value = self._function()
        except BaseException as error:
            self._error = error
        finally:
            self._unfinished.release()

    def get(self) -> Any:
        self._unfinished.acquire()
        error, self._error = self._error, None
        if error is not None:
            raise error
        return self._value
