"""A thread for each link, which lasts as long as the link does."""

import sys
import threading
from _thread import LockType
from collections.abc import Callable
from functools import cache
from itertools import count

from forebay._native import WsgiLink
from forebay._unpatched import allocate_lock, has_green_threads, start_new_thread

LINK_THREAD_PREFIX = "forebay-"


def apps_own_threads() -> list[threading.Thread]:
    others = (thread for thread in threading.enumerate() if thread is not threading.main_thread())
    return [thread for thread in others if not thread.name.startswith(LINK_THREAD_PREFIX)]


class LinkThreads:
    def __init__(self, serve: Callable[[WsgiLink], None], on_shortage: Callable[[], None]) -> None:
        self._serve = serve
        self._on_shortage = on_shortage
        self._numbers = count()
        # Each lock is held until its thread is done.
        self._running: dict[LockType, threading.Thread | None] = {}

    def start(self, link: WsgiLink) -> None:
        """`Thread.start` waits for the new thread to run, so a passing thread calls it.

        Beside a busy thread that wait takes 10 ms, and a burst may bring hundreds of links.
        """
        unfinished = allocate_lock()
        unfinished.acquire()
        self._running[unfinished] = None
        name = f"{LINK_THREAD_PREFIX}{next(self._numbers)}"
        self._try(unfinished, lambda: start_new_thread(self._launch, (name, [link], unfinished)))

    def join(self) -> None:
        for unfinished, thread in self._running.copy().items():
            # A thread that has yet to begin cannot be joined, nor one that gevent has patched.
            with unfinished:
                if thread and thread.ident and not has_green_threads():
                    thread.join()

    def _launch(self, name: str, link: list[WsgiLink], unfinished: LockType) -> None:
        """The link is in a list, so that its own thread can take the last reference to it."""
        if has_green_threads():
            # A `Thread` would be a greenlet now, and this thread never lets one run.
            threading.current_thread().name = name
            return self._run(link, unfinished)
        # Not a daemon, or the threads that the app starts from it would be too.
        thread = threading.Thread(
            target=self._run, args=[link, unfinished], name=name, daemon=False
        )
        self._running[unfinished] = thread
        return self._try(unfinished, thread.start)

    def _try(self, unfinished: LockType, start: Callable[[], object]) -> None:
        try:
            start()
        except (RuntimeError, MemoryError):
            self._on_shortage()
            del self._running[unfinished]
            unfinished.release()

    def _run(self, given: list[WsgiLink], unfinished: LockType) -> None:
        link = given.pop()
        try:
            self._serve(link)
        finally:
            if has_green_threads():
                _ending_unfound().add(threading.get_native_id())
            del self._running[unfinished]
            unfinished.release()


@cache
def _ending_unfound() -> set[int]:
    """After a late patch by gevent, `threading` raises `KeyError` as each older thread ends.

    That is not reported for the threads whose native ids are put in this set.
    """
    report, ending = sys.unraisablehook, set[int]()

    def report_others(error: "sys.UnraisableHookArgs") -> None:
        if error.exc_type is not KeyError or threading.get_native_id() not in ending:
            report(error)

    sys.unraisablehook = report_others
    return ending
