"""How a link waits without holding up the worker's other greenlets."""

from contextlib import closing
from typing import Any

import gevent
from gevent.socket import wait_read

from forebay._worker.greenlet_timer import GreenletTimer

_READ = 1
_PAUSE = 0.002


class HubWaits:
    """Any greenlet may call its waits, even one of another thread, as any may call `write`."""

    def __init__(self, doorbell: int, timer: GreenletTimer) -> None:
        self.start_timing = timer.start
        self.stop_timing = timer.stop
        self._doorbell = doorbell
        self._hub = gevent.get_hub()
        # Kept, since each new watcher costs a system call.
        self.watcher = self._hub.loop.io(doorbell, _READ)
        # A callback, which is pending until the hub next runs.
        self._marker: Any = None

    def wait(self) -> None:
        if gevent.get_hub() is self._hub:
            self._hub.wait(self.watcher)
        else:
            wait_read(self._doorbell)

    def give_way(self) -> None:
        # After `sleep(0)` the hub may come straight back, without looking at its sockets.
        hub = gevent.get_hub()
        with closing(hub.loop.timer(0)) as timer:
            hub.wait(timer)

    def share(self) -> None:
        # A timeout that fires here is outside the app's generator, which cannot catch it.
        if gevent.get_hub() is not self._hub:
            self.give_way()
            return
        if self._marker is not None and self._marker.pending:
            self.give_way()
        self._marker = self._hub.loop.run_callback(_do_nothing)

    def pause(self) -> None:
        gevent.sleep(_PAUSE)


def _do_nothing() -> None:
    pass
