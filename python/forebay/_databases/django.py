"""Closes the connections that Django would keep after a request (`CONN_MAX_AGE`), when it must."""

import sys
import time
from contextlib import suppress

from forebay._databases.state import HOLDER, Holder


def watch_requests() -> None:
    if "django.db" in sys.modules and (signals := sys.modules.get("django.core.signals")):
        signals.request_finished.connect(_handle_end, dispatch_uid=__name__)


def _handle_end(sender: object, **_: object) -> None:
    """Django calls it on the thread that has the request's connections."""
    holder = HOLDER.get() or Holder()
    holder.recount()
    # Under ASGI that thread ends now, so no later request could use them.
    asgi = getattr(sys.modules.get("django.core.handlers.asgi"), "ASGIHandler", ())
    is_last = isinstance(sender, type) and issubclass(sender, asgi)
    held = {place.gate for place in holder.places.copy()}
    for gate in held:
        gate.used_at = time.monotonic()
    if is_last or any(gate.is_wanted() for gate in held):
        with suppress(Exception):
            for connection in sys.modules["django.db"].connections.all(initialized_only=True):
                if connection.vendor in ("postgresql", "mysql") and not connection.in_atomic_block:
                    connection.close()
        holder.recount()
