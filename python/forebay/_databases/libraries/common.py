"""What the wrappers of all drivers need."""

from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from forebay._databases.gate import place_of


def server_name(host: object, port: object, default_port: int) -> str:
    """A URL with an unescaped password may be split in the wrong place, so both are filtered."""
    hosts = str(host or "localhost").rpartition("@")[2]
    ports = str(port or default_port)
    if not ports.replace(",", "").isdigit():
        ports = "?"
    name = f"[{hosts}]:{ports}" if ":" in hosts else f"{hosts}:{ports}"
    return name if name.isprintable() else ascii(name)


def uncount_after(kind: type, method: str) -> None:
    """The keeper would notice too, but later."""
    original = getattr(kind, method)

    def close(self: object, *arguments: Any, **keywords: Any) -> Any:
        try:
            return original(self, *arguments, **keywords)
        finally:
            _uncount(self)

    async def close_async(self: object, *arguments: Any, **keywords: Any) -> Any:
        try:
            return await original(self, *arguments, **keywords)
        finally:
            _uncount(self)

    setattr(kind, method, wraps(original)(close_async if iscoroutinefunction(original) else close))


def _uncount(connection: object) -> None:
    if place := place_of(connection):
        place.release_if_closed()
