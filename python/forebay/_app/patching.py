"""Whether the app runs under gevent: because the settings say so, or because it patches itself."""

import sys

from forebay._errors import SettingsError
from forebay._settings import Interface, Settings
from forebay._unpatched import has_green_threads


def patch_for_gevent() -> None:
    try:
        from gevent import monkey
    except ImportError as error:
        raise SettingsError(
            f"--interface gevent: {error}; install it with pip install gevent"
        ) from None
    monkey.patch_all()


def detect_gevent(interface: Interface, settings: Settings) -> Interface:
    """Call it once all of the app's code has been imported.

    With `patch_all(thread=False)` an app stays on threads: greenlets would share its thread-locals.
    """
    # `--threads 1` promises one request at a time, on the main thread.
    if interface == "wsgi" and has_green_threads() and settings.threads not in (1, (1, 1)):
        return "gevent"
    return interface


def patching_warnings(interface: Interface) -> list[str]:
    """python-engineio picks gevent whenever it is installed, and leaves patching to the server.

    Its greenlets then block each other on a plain socket, and share queues across threads.
    """
    if interface != "wsgi" or "engineio.async_drivers.gevent" not in sys.modules:
        return []
    return [
        "Socket.IO has chosen gevent, but requests run on threads, so its clients will hang; "
        'use --interface gevent, or give it async_mode="threading"'
    ]


def describe_interface(interface: Interface, settings: Settings) -> str:
    if interface != "gevent":
        return interface.upper()
    return "gevent" if settings.interface == "gevent" else "gevent, detected"
