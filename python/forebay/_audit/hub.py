"""What an import has left in gevent's hub. Merely importing `requests` makes one."""

import gc
import sys
from typing import Any

from forebay._introspect import is_a


def running_greenlets() -> list[Any]:
    """Any thread may ask."""
    if (hubs := sys.modules.get("gevent.hub")) is None:
        return []
    raw = sys.modules["greenlet"].greenlet
    # A greenlet is true from its spawning to its end.
    alive = (each for each in gc.get_objects() if is_a(each, raw) and each)
    return [each for each in alive if each.parent is not None and not is_a(each, hubs.Hub)]


def has_hub_timers() -> bool:
    """Ask only before the server has watchers of its own there."""
    hub = _hub()
    return bool(
        hub is not None
        and (getattr(hub.loop, "activecnt", 0) > 0 or getattr(hub.loop, "_callbacks", None))
    )


def hub_event_sources() -> tuple[str, ...]:
    """libev has one descriptor of each of these kinds, and makes new ones after a fork."""
    is_libev = (hub := _hub()) is not None and "libev" in type(hub.loop).__module__
    return ("eventpoll", "eventfd") if is_libev else ()


def _hub() -> Any:
    module = sys.modules.get("gevent._hub_local")
    return module.get_hub_if_exists() if module else None
