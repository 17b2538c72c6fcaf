"""What the incidents' Flask and FastAPI apps share."""

import ctypes
import os
import time

from .work import burn

SERVICE_VARIABLE = "SERVICE_PORT"
# What the service answers when it succeeds.
SERVED = b"+"
ARTICLE_SECONDS = 0.01
REPORT_MB = 50
REPORT_WAITS = (0.3, 2)
LEAK_KB = 800
DOWNLOAD_KB = 512


def service() -> tuple[str, int]:
    return "127.0.0.1", int(os.environ[SERVICE_VARIABLE])


def wait_then_compute(wait: float, compute: float) -> bytes:
    time.sleep(wait)
    return burn(compute)


def allocate(kb: int) -> bytes:
    # Not zeros, whose pages would never be touched.
    return b"x" * (kb * 1024)


def leak() -> None:
    # As an extension does. A global list would have the audit hold the app to one worker.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(allocate(LEAK_KB)))
