"""Takes a file's hooks to the app's processes without running the file again.

Those are new interpreters, and a file may do what must be done once, such as migrate a database.
So each function goes as its code, with a copy of the globals that it reads. What belongs to another
module is imported from there. What cannot be copied, such as a lock or a class, is made again by
the one statement that made it.
"""

import ast
import dis
import io
import marshal
import pickle
import sys
from base64 import b64decode, b64encode
from collections.abc import Iterator
from importlib import import_module
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from forebay._compat.gunicorn.script import Script
from forebay._errors import SettingsError

_MODULE_NAMES = ("__name__", "__file__", "__package__")
# For these a copy is as good as the original, or pickle itself finds the original.
_NEED_NO_HOME = (
    str,
    bytes,
    int,
    float,
    tuple,
    frozenset,
    type(None),
    type,
    FunctionType,
    ModuleType,
)

# By an object's id, the module that holds it and its name there.
Homes = dict[int, tuple[str, str]]


def pack(script: Script, values: dict[str, Any]) -> tuple[str, list[str]]:
    """Return text for `unpack`, and notes. The keys of `values` are names in the file."""
    namespace, homes = vars(script.module), _find_homes(script.module)
    copies = {name: namespace[name] for name in _MODULE_NAMES}
    makers: dict[ast.stmt, CodeType] = {}
    notes, seen, pending = [], set(copies), list(values)
    mentioned: set[str] = set()
    while pending:
        name = pending.pop()
        if name in seen or name not in namespace:
            continue
        seen.add(name)
        value = values.get(name, namespace[name])
        try:
            codes = _Pickler(script.module, homes).pickle(value)[1]
            copies[name] = value
        except Exception as error:
            if (maker := script.maker_of(name)) is None:
                raise SettingsError(
                    f"{name} in {script.path} cannot be copied to the workers ({error}); "
                    "make it inside the hook that uses it"
                ) from None
            tree = ast.Module([maker], [])
            codes = [compile(tree, namespace["__file__"], "exec", dont_inherit=True)]
            makers[maker] = codes[0]
            if isinstance(maker, ast.Assign | ast.AnnAssign):
                notes.append(
                    f"{script.path}, line {maker.lineno} runs again in the app's processes, "
                    f"as they need {name}, which cannot be copied"
                )
        for code in (inner for outer in codes for inner in _with_nested(outer)):
            mentioned.update(code.co_names)
            pending += _globals_read(code)

    # `import a.b` binds only `a`.
    roots = tuple(f"{it.__name__}." for it in copies.values() if isinstance(it, ModuleType))
    modules = [
        name
        for name in list(sys.modules)
        if name.startswith(roots) and mentioned.issuperset(name.split(".")[1:])
    ]
    statements = [marshal.dumps(makers[it]) for it in sorted(makers, key=lambda it: it.lineno)]
    content = _Pickler(script.module, homes).pickle((modules, copies, statements))[0]
    return b64encode(content).decode(), notes


def unpack(text: str) -> dict[str, Any]:
    """Return the part of the file's globals that was packed."""
    namespace: dict[str, Any] = {"__builtins__": __builtins__}

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, home: tuple[str, ...]) -> object:
            return getattr(import_module(home[0]), home[1]) if home else namespace

    modules, copies, statements = Unpickler(io.BytesIO(b64decode(text))).load()
    for name in modules:
        if name not in sys.modules:
            import_module(name)
    namespace.update(copies)
    for statement in statements:
        exec(marshal.loads(statement), namespace)
        namespace.update(copies)
    return namespace


class _Pickler(pickle.Pickler):
    def __init__(self, module: ModuleType, homes: Homes) -> None:
        self._content = io.BytesIO()
        super().__init__(self._content, pickle.HIGHEST_PROTOCOL)
        self._module, self._homes = module, homes
        self._codes: list[CodeType] = []

    def pickle(self, value: object) -> tuple[bytes, list[CodeType]]:
        """Also return the code of the file's functions that were found in it."""
        self.dump(value)
        return self._content.getvalue(), self._codes

    def persistent_id(self, value: object) -> tuple[str, ...] | None:
        return () if value is vars(self._module) else self._homes.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and value is not self._module:
            return import_module, (value.__name__,)
        if isinstance(value, FunctionType) and value.__globals__ is vars(self._module):
            self._codes.append(value.__code__)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            state = (cells, value.__defaults__, value.__kwdefaults__, vars(value))
            code = marshal.dumps(value.__code__)
            return _new_function, (code, value.__globals__), state, None, None, _fill_function
        # Pickle would name it, and so import the file.
        if getattr(value, "__module__", None) == self._module.__name__:
            raise pickle.PicklingError("the file defines it")
        return NotImplemented


def _find_homes(own: ModuleType) -> Homes:
    """A hook that resets the app's connection pool must get that pool, and not a copy."""
    homes: Homes = {}
    # A module comes after those that it imports, so the first to hold an object has made it.
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and module is not own and name != "__main__":
            for attribute, value in list(vars(module).items()):
                if not issubclass(type(value), _NEED_NO_HOME):
                    homes.setdefault(id(value), (name, attribute))
    return homes


def _new_function(content: bytes, namespace: dict[str, Any]) -> FunctionType:
    code = marshal.loads(content)
    return FunctionType(code, namespace, closure=tuple(CellType() for _ in code.co_freevars))


def _fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    cells, function.__defaults__, function.__kwdefaults__, attributes = state
    for cell, content in zip(function.__closure__ or (), cells, strict=True):
        cell.cell_contents = content
    vars(function).update(attributes)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _globals_read(code: CodeType) -> list[str]:
    reads = ("LOAD_GLOBAL", "LOAD_NAME")
    return [it.argval for it in dis.get_instructions(code) if it.opname in reads]
