"""Marks the app's `logging` records and tracebacks, so that each is one event with its level.

The front gets the app's output through a pipe, and takes any other line as it is.
"""

import json
import os
import re
import sys
import threading
from io import StringIO, TextIOWrapper
from typing import Any

from forebay._app.imports import after_import

_MARK = "\x1e"


def unmarked(text: str) -> str:
    """The same with each event as plain text."""

    def plain(event: re.Match[str]) -> str:
        try:
            return str(json.loads(event[1]))
        except ValueError:
            return event[0]

    return re.sub(_MARK + r'\["\w+", (".*")\]', plain, text) if _MARK in text else text


def mark_log_events() -> None:
    """Call it only if stderr is the front's pipe, and is read as events."""
    import traceback

    pipe, print_exception, thread_hook = (
        os.fstat(2),
        traceback.print_exception,
        threading.excepthook,
    )

    def reaches_the_log(stream: Any) -> bool:
        # A wrapper of the app's own may copy the text elsewhere, where a mark has no place.
        try:
            if isinstance(stream, TextIOWrapper):
                return os.path.samestat(os.fstat(stream.fileno()), pipe)
            return hasattr(stream.__class__, "is_wsgi_errors")
        except (AttributeError, OSError, TypeError, ValueError):
            return False

    def write(stream: Any, level: str, text: str) -> None:
        fit = text.encode(errors="backslashreplace").decode()
        stream.write(f"{_MARK}{json.dumps([level, fit])}\n")
        stream.flush()

    def print_as_event(*arguments: Any, title: str = "", **options: Any) -> None:
        options.update(zip(("file", "chain"), arguments[4:], strict=False))
        stream, arguments = options.get("file") or sys.stderr, arguments[:4]
        if not reaches_the_log(stream):
            return print_exception(*arguments, **options)
        print_exception(*arguments, **{**options, "file": (text := StringIO())})
        return write(stream, "error", title + text.getvalue())

    def report_thread(error: threading.ExceptHookArgs) -> None:
        if error.exc_type is SystemExit or not error.thread or not reaches_the_log(sys.stderr):
            thread_hook(error)
        else:
            print_as_event(error.exc_value, title=f"Exception in thread {error.thread.name}:\n")

    def report_ignored(error: "sys.UnraisableHookArgs") -> None:
        title = error.err_msg or "Exception ignored in"
        title += "\n" if error.object is None else f": {error.object!r}\n"
        print_as_event(error.exc_type, error.exc_value, error.exc_traceback, title=title)

    def mark_records() -> None:
        import logging

        emit = logging.StreamHandler.emit

        def emit_as_event(handler: Any, record: logging.LogRecord) -> None:
            if not reaches_the_log(handler.stream):
                return emit(handler, record)
            levels = {logging.ERROR: "error", logging.WARNING: "warning", logging.INFO: "info"}
            level = next((it for least, it in levels.items() if record.levelno >= least), "debug")
            try:
                return write(handler.stream, level, handler.format(record))
            except Exception:
                return logging.Handler.handleError(handler, record)

        logging.StreamHandler.emit = emit_as_event  # type: ignore[assignment, method-assign]

    traceback.print_exception, threading.excepthook = print_as_event, report_thread
    sys.excepthook, sys.unraisablehook = print_as_event, report_ignored
    after_import("logging", mark_records)
