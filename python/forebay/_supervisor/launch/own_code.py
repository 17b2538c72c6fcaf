"""A copy of forebay's own code, from which every later process starts.

A deploy may upgrade or remove the package on disk, and the processes of one server must all be
the same version.
"""

import marshal
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source

import forebay
from forebay import _native
from forebay._supervisor.launch.scratch import scratch_file

_PACKAGE = os.path.dirname(os.path.abspath(forebay.__file__))
_NOT_FOR_THE_APP = ("__pycache__", "_supervisor", "_control")


class OwnCode:
    def __init__(self) -> None:
        self.on_upgrade: Callable[[str], None] = lambda _: None
        self._extension_path = os.path.abspath(_native.__file__)
        self._extension = open(self._extension_path, "rb", buffering=0)  # noqa: SIM115
        self._modules = scratch_file()
        self._modules.write(marshal.dumps(dict(_compile(_PACKAGE, "forebay"))))
        _native.trim_malloc()
        self.extension = self._extension.fileno()
        # Each module's name, with its path and its marshalled code, which `_boot` imports.
        self.modules = self._modules.fileno()

    def close(self) -> None:
        self._extension.close()
        self._modules.close()

    @property
    def extension_origin(self) -> str:
        """Where a child that has inherited `extension` finds it."""
        inherited = f"/proc/self/fd/{self.extension}"
        return (
            inherited if _native.LINUX_CALLS and os.path.exists(inherited) else self._extension_path
        )

    def check_for_upgrade(self) -> None:
        with suppress(OSError):
            if os.path.samestat(os.stat(self._extension_path), os.fstat(self.extension)):
                return
        tell, self.on_upgrade = self.on_upgrade, lambda _: None
        tell(
            "forebay was upgraded or removed on disk; "
            f"this server goes on running {_native.VERSION} until it is restarted"
        )


def _compile(directory: str, package: str) -> Iterator[tuple[str, tuple[str, bytes]]]:
    for entry in os.listdir(directory):
        path = os.path.join(directory, entry)
        stem, suffix = os.path.splitext(entry)
        if suffix == ".py":
            name = package if stem == "__init__" else f"{package}.{stem}"
            yield name, (path, _marshalled(name, path))
        elif not suffix and entry not in _NOT_FOR_THE_APP and os.path.isdir(path):
            yield from _compile(path, f"{package}.{entry}")


def _marshalled(name: str, path: str) -> bytes:
    """A current cache (PEP 552) is taken as it is, since loading them all would slow each start."""
    with suppress(OSError, struct.error), open(cache_from_source(path), "rb", buffering=0) as file:
        source, cached = os.stat(path), file.read()
        header = MAGIC_NUMBER + struct.pack("<III", 0, int(source.st_mtime), source.st_size)
        if cached.startswith(header):
            return cached[len(header) :]
    return marshal.dumps(SourceFileLoader(name, path).get_code(name))
