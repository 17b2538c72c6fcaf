"""The app's own handler for SIGTERM, which other servers' workers are stopped by."""

import os
import signal
from types import FrameType

from forebay import _native
from forebay._worker.control import Control


def stand_in_for_a_handler() -> None:
    """Apps pass the signal on to the handler that they replace, and expect there to be one."""
    signal.signal(signal.SIGTERM, _stand_in)


def run_apps_handler(control: Control) -> None:
    """Call it on the main thread. Until then, the worker has ignored the signal."""
    handler = signal.getsignal(signal.SIGTERM)
    if not callable(handler) or handler is _stand_in:
        return
    # A real signal reaches an event loop's handler too, by way of its wake-up descriptor.
    signal.signal(signal.SIGTERM, handler)
    try:
        signal.raise_signal(signal.SIGTERM)
    except (SystemExit, KeyboardInterrupt):
        # The worker is on its way out already.
        pass
    except BaseException as error:
        control.report("the app's handler for SIGTERM", error)


def _stand_in(number: int, _: FrameType | None) -> None:
    # An app that has put it back hands it down to its children, which the signal must end.
    if _native.is_forked_child():
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
