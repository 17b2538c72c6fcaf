"""The ways in which the app's threads bear on a worker's exit."""

import atexit
import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from forebay._worker.control import Control
from forebay._worker.link_threads import apps_own_threads

_THREAD_PATIENCE = 1.0


def exit_despite_requests(thread_time: float) -> NoReturn:
    """Do as Python would, except that it would wait for ever for the threads that are stuck."""
    if thread_time:
        with suppress(RuntimeError):
            waiter = threading.Thread(target=_wait_for_the_apps_threads, daemon=True)
            waiter.start()
            waiter.join(thread_time)
    atexit._run_exitfuncs()
    with suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(0)


def explain_a_slow_exit(control: Control) -> None:
    def explain() -> None:
        if names := ", ".join(thread.name for thread in _awaited_threads()):
            control.log(
                "warning",
                f"a worker cannot exit until the app's threads end: {names}; "
                "start with daemon=True any that need not finish",
            )

    if _awaited_threads():
        timer = threading.Timer(_THREAD_PATIENCE, explain)
        timer.daemon = True
        timer.start()


def _awaited_threads() -> list[threading.Thread]:
    return [thread for thread in apps_own_threads() if not thread.daemon]


def _wait_for_the_apps_threads() -> None:
    # This is how thread pools learn that their idle threads are to end.
    for tell in reversed(vars(threading).get("_threading_atexits", [])):
        tell()
    for thread in _awaited_threads():
        thread.join()
