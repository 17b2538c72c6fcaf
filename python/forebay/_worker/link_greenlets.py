"""A greenlet for each link, which waits for one request, runs it, and makes way for another."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import gevent
from gevent.event import Event
from greenlet import GreenletExit, greenlet

from forebay import _native
from forebay._app import close_thread_connections
from forebay._databases import HOLDER, Holder
from forebay._worker.greenlet_timer import GreenletTimer
from forebay._worker.hub_waits import HubWaits
from forebay._worker.link_threads import LINK_THREAD_PREFIX

# It returns whether the greenlet is to leave the link.
Report = Callable[[str, BaseException], bool | None]


@dataclass
class _Link:
    native: _native.WsgiLink
    waits: HubWaits
    name: str
    is_open: bool = True


class LinkGreenlets:
    def __init__(self, serve: Callable[[_native.WsgiLink, Report], bool], report: Report) -> None:
        self._serve = serve
        self._report = report
        self._numbers = count()
        self._timer = GreenletTimer()
        self._links: dict[greenlet, _Link] = {}
        self._is_ending = False
        self.all_ended = Event()
        self.all_ended.set()

    def start(self, socket: int, memory: int) -> None:
        waits = HubWaits(socket, self._timer)
        native = _native.WsgiLink(socket, memory, waits)
        self._spawn(_Link(native, waits, f"{LINK_THREAD_PREFIX}{next(self._numbers)}"))
        self.all_ended.clear()

    def by_request(self) -> dict[int, greenlet]:
        """Any thread may ask."""
        return {link.native.request: runner for runner, link in self._links.copy().items()}

    def kill_requests(self) -> None:
        self._is_ending = True
        for runner, link in self._links.items():
            if link.native.request:
                gevent.kill(runner)

    def _spawn(self, link: _Link) -> None:
        runner = gevent.Greenlet(self._run, link)
        # It would otherwise share its spawner's with every other request.
        runner.spawn_tree_locals = {}
        runner.rawlink(self._handle_end)
        self._links[runner] = link
        runner.start()

    def _run(self, link: _Link) -> None:
        def report(subject: str, error: BaseException) -> bool:
            is_kill = isinstance(error, GreenletExit)
            if not is_kill or (link.native.request and not self._is_ending):
                self._report(subject, error)
            return is_kill

        # Not a daemon, or the threads that the app starts from it would be too.
        thread = vars(threading.current_thread())
        thread.update(_name=link.name, _daemonic=False)
        HOLDER.set(holder := Holder(link.native))
        try:
            link.is_open = self._serve(link.native, report)
        except Exception:
            # The next greenlet would fail likewise.
            link.is_open = False
            raise
        finally:
            thread.update(_daemonic=True)
            holder.end()
            close_thread_connections()

    def _handle_end(self, runner: greenlet) -> None:
        link = self._links.pop(runner)
        if link.is_open:
            self._spawn(link)
            return
        link.waits.watcher.close()
        if not self._links:
            self.all_ended.set()
