"""The first code of a process that runs Python. It imports forebay from the supervisor's copy."""

from __future__ import annotations

import _imp
import marshal
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType


class _Loader(SourceFileLoader):
    code = b""

    def get_code(self, fullname: str) -> CodeType:
        code: CodeType = marshal.loads(self.code)
        # It may have been compiled somewhere else, as an image's packages often are.
        _imp._fix_co_filename(code, self.path)  # type: ignore[attr-defined]
        return code


class _Finder:
    def __init__(self, modules: dict[str, tuple[str, bytes]], extension: str) -> None:
        self._modules = modules
        self._extension = extension

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name == "forebay._native":
            native = ExtensionFileLoader(name, self._extension)
            return ModuleSpec(name, native, origin=self._extension)
        if name not in self._modules:
            return None
        path, code = self._modules[name]
        loader = _Loader(name, path)
        loader.code = code
        spec = ModuleSpec(name, loader, origin=path)
        spec.has_location = True
        if loader.is_package(name):
            spec.submodule_search_locations = [os.path.dirname(path)]
        return spec


def boot(modules: dict[str, tuple[str, bytes]]) -> None:
    """Call `main` of the module that is named, with the descriptors that follow."""
    own_code, origin, extension, entry, *descriptors = sys.argv[1:]
    sys.meta_path.insert(0, _Finder(modules, origin))

    import forebay._native  # noqa: F401
    from forebay._unpatched import close

    close(int(own_code))
    close(int(extension))
    __import__(entry, fromlist=["main"]).main(*map(int, descriptors))
