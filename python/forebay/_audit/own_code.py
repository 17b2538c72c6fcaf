"""The app's own code: what is outside the standard library and site-packages, and APP's package."""

import os
import sys
from collections.abc import Callable, Iterator, Set
from functools import cache, cached_property
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES, SourceFileLoader
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

from forebay._audit.expressions import line_at, nested_in
from forebay._audit.finding import Place
from forebay._audit.libraries import APPS, SHARED_NOTHING, WRAPPERS
from forebay._introspect import (
    bases_of,
    is_a,
    lineage,
    loaded_modules,
    module_of,
    namespace_of,
    package_of,
)
from forebay._stacks.frames import FOREBAY, STDLIB, is_installed, note_apps_packages

Namespace = dict[str, Any]

# The command's own directory leads `sys.path`, and Bottle installs itself there too.
_SCRIPTS = os.path.dirname(sys.executable) + os.sep
_USES = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_DEREF")
# Of a module that has to be compiled, as it has not been imported.
_MAX_SOURCE_SIZE = 8 * 2**20


class ImportRecorder:
    """Keeps the top-level code of the app's modules, which Python drops once it has run.

    That of libraries would leave holes all over the heap, and each worker would copy those pages.
    """

    def __init__(self, apps_package: str) -> None:
        self.bodies: dict[str, CodeType] = {}
        get_code: Callable[[SourceFileLoader, str], CodeType | None] = SourceFileLoader.get_code

        def get_and_keep(loader: SourceFileLoader, name: str) -> CodeType | None:
            code = get_code(loader, name)
            is_own = package_of(name) == apps_package or not _is_library(loader.path)
            if code is not None and self._is_on and is_own:
                self.bodies[loader.path] = code
            return code

        self._is_on, self._earlier, self._own = True, get_code, get_and_keep
        SourceFileLoader.get_code = get_and_keep  # type: ignore[assignment,method-assign]

    def stop(self) -> None:
        self._is_on = False
        if SourceFileLoader.get_code is self._own:
            SourceFileLoader.get_code = self._earlier  # type: ignore[assignment,method-assign]


class _ReadOnlyLoader(SourceFileLoader):
    def set_data(self, *_: object, **__: object) -> None:
        """The audit leaves no cache behind."""


class OwnCode:
    def __init__(
        self, app_namespace: Namespace, app: object, recorded: dict[str, CodeType]
    ) -> None:
        self._directory = os.getcwd() + os.sep
        self._app_file = _file_of(app_namespace)
        homes = [app_namespace, *_makers_of(app, app_namespace)]
        self._tops = tuple(filter(None, map(_top_of, homes)))
        note_apps_packages(self._tops)
        self.has_file = cache(self._has_file)
        # By module name.
        self.namespaces: dict[str, Namespace] = {}
        # Those of them that have not been imported, and so hold only their names.
        self.unimported: list[Namespace] = []
        self.unreadable: dict[str, str] = {}
        # The top-level code of each file.
        self.bodies = {file: code for file, code in recorded.items() if self.has_file(file)}
        self._libraries: set[str] = set()
        self.find_modules()

    def find_modules(self) -> None:
        for name, namespace in loaded_modules():
            if name in self._libraries or self.namespaces.get(name) is namespace:
                continue
            if name == "__main__" or not self.has_file(file := _file_of(namespace)):
                self._libraries.add(name)
                continue
            self.unimported = [it for it in self.unimported if it is not self.namespaces.get(name)]
            self.namespaces[name] = namespace
            if file.endswith(tuple(EXTENSION_SUFFIXES)):
                self.unreadable[file] = "is compiled"
            elif file not in self.bodies and not file.endswith(".pyc") and os.path.isfile(file):
                self._read(name, file)
        self._forget_codes()

    def has_namespace(self, namespace: Namespace) -> bool:
        name = namespace.get("__name__")
        return type(name) is str and self.namespaces.get(name) is namespace

    def _has_file(self, file: str) -> bool:
        if not file or file.startswith("<"):
            return False
        if file.startswith(self._tops):
            return True
        return not _is_library(file)

    def has_class(self, cls: type | None) -> bool:
        # Here and elsewhere, a class's truth is never asked: its metaclass may decide that.
        return cls is not None and module_of(cls) in self.namespaces

    def library_of(self, cls: type) -> str:
        """The package of the first class in its lineage that is not the app's."""
        return next(package_of(module_of(it)) for it in bases_of(cls) if not self.has_class(it))

    def find(self, name: str) -> Namespace | None:
        """One of the app's modules. If it has not been imported, its code is read and not run."""
        if name in self.namespaces or name in sys.modules:
            return self.namespaces.get(name)
        parent, _, last = name.rpartition(".")
        holder = (self.find(parent) or namespace_of(sys.modules.get(parent))) if parent else None
        directories = sys.path if holder is None else holder.get("__path__", ())
        for directory in directories if last.isidentifier() else ():
            stem = os.path.join(directory or os.curdir, last)
            if not self.has_file(stem + ".py"):
                continue
            suffixes = (f"{os.sep}__init__.py", *EXTENSION_SUFFIXES, *SOURCE_SUFFIXES)
            file = next((stem + it for it in suffixes if os.path.isfile(stem + it)), None)
            if file is None and not os.path.isdir(stem):
                continue
            namespace: Namespace = {"__name__": name, "__package__": parent, "__file__": file}
            if os.path.isdir(stem):
                namespace |= {"__package__": name, "__path__": [stem]}
            if file and not file.endswith(".py"):
                self.unreadable[file] = "is compiled"
            elif file and self._read(name, file):
                self.unimported.append(namespace)
            self.namespaces[name] = namespace
            return namespace
        return None

    @cached_property
    def parents(self) -> dict[int, CodeType | None]:
        """By the identity of every code object, the one that it is defined in."""
        found = {id(it): code for code in self.codes for it in nested_in(code)}
        return dict.fromkeys(map(id, self.bodies.values())) | found

    @cached_property
    def codes(self) -> list[CodeType]:
        """Those that are least nested come first."""
        return _with_nested(list(self.bodies.values()))

    def codes_naming(self, names: Set[str]) -> list[CodeType]:
        return [
            code
            for used, codes in self._files
            if not used.isdisjoint(names)
            for code in codes
            if not names.isdisjoint(code.co_names)
        ]

    @cached_property
    def _files(self) -> list[tuple[set[str], list[CodeType]]]:
        """The code in each, with all the names that it uses."""
        files = (_with_nested([body]) for body in self.bodies.values())
        return [(set().union(*[it.co_names for it in codes]), codes) for codes in files]

    def place(self, code: CodeType, offset: int) -> Place:
        if code.co_filename.startswith("<"):
            return self.locate("exec")
        return self.place_at(code.co_filename, line_at(code, offset))

    def place_at(self, file: str, line: int) -> Place:
        return Place(file.removeprefix(self._directory), line)

    def locate(self, *hints: str) -> Place:
        """Where the code first has one of these names, or a dotted name that begins so."""
        import dis

        for hint in (it for each in hints if each for it in (each, *WRAPPERS.get(each, ()))):

            def matches(text: object, prefix: str = f"{hint}.") -> bool:
                return type(text) is str and f"{text}.".startswith(prefix)

            for code in self.codes:
                if any(map(matches, code.co_names)) or any(map(matches, code.co_consts)):
                    found = [it for it in dis.get_instructions(code) if matches(it.argval)]
                    # A use says more than a definition.
                    uses = [it for it in found if it.opname in _USES] or found
                    if uses:
                        return self.place(code, uses[0].offset)
        return self.place_at(self._app_file, 1)

    def _forget_codes(self) -> None:
        for cached in ("codes", "parents", "_files"):
            vars(self).pop(cached, None)

    def _read(self, name: str, file: str) -> bool:
        try:
            if os.path.getsize(file) > _MAX_SOURCE_SIZE:
                self.unreadable[file] = "is too large"
            elif (code := _ReadOnlyLoader(name, file).get_code(name)) is not None:
                self.bodies[file] = code
                self._forget_codes()
        except (OSError, SyntaxError, ValueError, RecursionError):
            self.unreadable[file] = "does not compile"
        return file in self.bodies


def _is_library(file: str) -> bool:
    return is_installed(file) or file.startswith((*STDLIB, _SCRIPTS, FOREBAY))


def _with_nested(level: list[CodeType]) -> list[CodeType]:
    found = level
    while level := [it for code in level for it in code.co_consts if type(it) is CodeType]:
        found = found + level
    return found


def _file_of(namespace: Namespace) -> str:
    file = namespace.get("__file__")
    return file if type(file) is str else ""


def is_app_class(value: object) -> bool:
    return is_a(value, type) and not set(lineage(cast("type", value))).isdisjoint(APPS)


def _makers_of(app: object, app_namespace: Namespace) -> Iterator[Namespace]:
    """The installed modules that APP's module has its app from, or a factory for one."""
    for _, namespace in loaded_modules():
        file = _file_of(namespace)
        is_library = is_installed(file) and not file.startswith(FOREBAY)
        if is_library and id(app) in map(id, list(namespace.values())):
            yield namespace
    for value in list(app_namespace.values()):
        if type(value) is FunctionType and is_installed(value.__code__.co_filename):
            names = value.__code__.co_names
            used = [value.__globals__.get(name) for name in names]
            used += [vars(it).get(name) for it in used if type(it) is ModuleType for name in names]
            if any(map(is_app_class, used)):
                yield value.__globals__


def _top_of(namespace: Namespace) -> str:
    """The path that every file of its top package begins with, unless that is a framework."""
    file, top = _file_of(namespace), package_of(namespace.get("__name__"))
    if file.startswith(FOREBAY):
        return os.path.dirname(file) + os.sep
    if top in SHARED_NOTHING:
        return ""
    directories = list(namespace_of(sys.modules.get(top)).get("__path__", ()))
    return directories[0] + os.sep if directories else file
