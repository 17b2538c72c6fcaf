"""A thread for each link, which lasts as long as the link does."""

import threading
from _thread import LockType
from collections.abc import Callable
from itertools import count

from forebay._app import close_thread_connections
from forebay._native import WsgiLink
from forebay._unpatched import allocate_lock, has_green_threads, start_new_thread

LINK_THREAD_PREFIX = "forebay-"


def apps_own_threads() -> list[threading.Thread]:
    others = (thread for thread in threading.enumerate() if thread is not threading.main_thread())
    return [thread for thread in others if not thread.name.startswith(LINK_THREAD_PREFIX)]


class LinkThreads:
    def __init__(self, serve: Callable[[WsgiLink], None]) -> None:
        self._serve = serve
        self._numbers = count()
        # Each lock is held until its thread is done.
        self._running: dict[LockType, threading.Thread | None] = {}

    def __len__(self) -> int:
        return len(self._running)

    def start(self, link: WsgiLink) -> None:
        """Raises `RuntimeError` if the system allows no more threads."""
        name = f"{LINK_THREAD_PREFIX}{next(self._numbers)}"
        unfinished = allocate_lock()
        unfinished.acquire()
        try:
            if has_green_threads():
                # A `Thread` would be a greenlet now, and this thread never lets one run.
                self._running[unfinished] = None
                start_new_thread(self._run_as, (name, link, unfinished))
                return
            # Not a daemon, or the threads that the app starts from it would be too.
            thread = _Thread(target=self._run, args=[link, unfinished], name=name, daemon=False)
            vars(thread)["_started"] = _NeverAwaited()
            self._running[unfinished] = thread
            thread.start()
        except (RuntimeError, MemoryError):
            self._running.pop(unfinished, None)
            raise

    def join(self) -> None:
        for unfinished, thread in self._running.copy().items():
            # A thread that has yet to begin cannot be joined, nor one that gevent has patched.
            with unfinished:
                if thread and not has_green_threads():
                    thread.join()

    def _run_as(self, name: str, link: WsgiLink, unfinished: LockType) -> None:
        thread = vars(threading.current_thread())
        thread.update(_name=name, _daemonic=False)
        try:
            self._run(link, unfinished)
        finally:
            thread.update(_daemonic=True)

    def _run(self, link: WsgiLink, unfinished: LockType) -> None:
        try:
            self._serve(link)
        finally:
            close_thread_connections()
            del self._running[unfinished]
            unfinished.release()


class _Thread(threading.Thread):
    def _delete(self) -> None:
        # After a patch by gevent, `threading` would look for it under another identity, and raise.
        with vars(threading)["_active_limbo_lock"]:
            vars(threading)["_active"].pop(self.ident, None)


class _NeverAwaited(threading.Event):
    """`Thread.start` waits for the new thread to run, which costs two turns at the GIL.

    Beside a busy thread each turn takes 5 ms, and a burst may bring hundreds of links.
    """

    def wait(self, timeout: float | None = None) -> bool:
        return True
