"""What the wrappers of all drivers need."""

from functools import wraps
from inspect import iscoroutinefunction
from typing import Any
from zlib import crc32

from forebay._databases.gate import Address, place_of

# In bytes, of the 128 that the table keeps.
_LONGEST_NAME = 112


def address(host: object, port: object, user: object, database: object = None) -> Address:
    """A URL with an unescaped password may be split in the wrong place, so parts are filtered."""
    hosts, ports = str(host or "localhost").rpartition("@")[2], str(port)
    if not ports.replace(",", "").isdigit():
        ports = "?"
    name = server = f"[{hosts}]:{ports}" if ":" in hosts else f"{hosts}:{ports}"
    if user:
        name = f"{user}@{name}"
    if database:
        name += f"/{str(database).rpartition('@')[2]}"
    encoded = (name if name.isprintable() else ascii(name)).encode()
    if len(encoded) > _LONGEST_NAME:
        encoded = b"%s~%08x" % (encoded[:_LONGEST_NAME], crc32(encoded))
    return Address(encoded.decode(errors="ignore"), server)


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
