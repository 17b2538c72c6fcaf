"""The ways in which the app's threads bear on a worker's exit."""

import atexit
import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from forebay._worker.link_threads import apps_own_threads


def dismiss_pools() -> None:
    """This is how Python tells thread and process pools to end. It then waits for their jobs."""

    def tell() -> None:
        for function in reversed(vars(threading).get("_threading_atexits", [])):
            function()

    if vars(threading).get("_threading_atexits") and apps_own_threads():
        with suppress(RuntimeError):
            threading.Thread(target=tell, daemon=True, name="forebay-exit").start()


def awaited_threads() -> list[threading.Thread]:
    """Those that Python waits for before it exits."""
    return [thread for thread in apps_own_threads() if not thread.daemon]


def exit_despite_threads() -> NoReturn:
    """Do as Python would, except that it would wait for ever for the threads that are stuck."""
    atexit._run_exitfuncs()
    with suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(0)
