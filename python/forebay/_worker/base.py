"""A worker's life, whatever its interface."""

import io
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from forebay import _native
from forebay._channel import Channel
from forebay._errors import ForebayError
from forebay._settings import Settings
from forebay._worker.control import Control

_THREAD_PATIENCE = 1.0


class Worker(ABC):
    def __init__(self, app: Callable[..., Any], settings: Settings) -> None:
        self.app = app
        self.settings = settings

    def run(self, channel: Channel, lifeline: int) -> None:
        _native.name_process("forebay-worker")
        _native.keep_from_children(channel.fileno())
        _native.keep_from_children(lifeline)
        # Under a pipe, an app's prints would otherwise come late, and be lost in a crash.
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.closed:
            sys.stdout.reconfigure(line_buffering=True)
        control = Control(channel)
        try:
            self.serve(control)
        except ForebayError as error:
            control.fail(error)
        _explain_a_slow_exit(control)

    @abstractmethod
    def serve(self, control: Control) -> None:
        """Get ready, say so, and run requests until the front has no more for it."""


def _explain_a_slow_exit(control: Control) -> None:
    def unfinished() -> list[str]:
        others = (
            thread for thread in threading.enumerate() if thread is not threading.main_thread()
        )
        return [thread.name for thread in others if not thread.daemon]

    def explain() -> None:
        if names := ", ".join(unfinished()):
            control.log(
                "warning",
                f"a worker cannot exit until the app's threads end: {names}; "
                "start with daemon=True any that need not finish",
            )

    if unfinished():
        timer = threading.Timer(_THREAD_PATIENCE, explain)
        timer.daemon = True
        timer.start()
