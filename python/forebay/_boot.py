"""The first code of an app's process. It imports forebay from the supervisor's copy."""

from __future__ import annotations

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
    origin, *numbers = sys.argv[2:]
    extension, wakes, databases, *ends = map(int, numbers)
    sys.meta_path.insert(0, _Finder(modules, origin))

    from forebay._native import open_database_table
    from forebay._parking import use_own_socket
    from forebay._template import main
    from forebay._unpatched import close
    from forebay._worker import Ends

    close(int(sys.argv[1]))
    close(extension)
    use_own_socket(wakes)
    open_database_table(databases)
    main(Ends(*ends))
