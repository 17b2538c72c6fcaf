"""Looks at the app's live objects without running a property, a hook or a metaclass of theirs."""

import gc
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from types import GetSetDescriptorType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

ABSENT: Any = object()

# These are `type`'s own getters, which no metaclass can replace. A class is first among its bases.
bases_of: Callable[[type], tuple[type, ...]] = vars(type)["__mro__"].__get__
class_name: Callable[[type], str] = vars(type)["__name__"].__get__
qualified_name: Callable[[type], str] = vars(type)["__qualname__"].__get__
class_namespace: Callable[[Any], MappingProxyType[str, Any]] = vars(type)["__dict__"].__get__
_MODULE = vars(type)["__module__"].__get__
# A container's first elements stand for all of them.
_ELEMENTS_SAMPLED = 32


def is_a(value: object, *classes: type) -> bool:
    """`isinstance` would ask the value for its `__class__`, which wakes a lazy proxy."""
    cls = type(value)
    if len(classes) == 1:
        return type.__subclasscheck__(classes[0], cls)
    return any(type.__subclasscheck__(base, cls) for base in classes)


def module_of(cls: type) -> str:
    try:
        module = _MODULE(cls)
    except AttributeError:
        return ""
    return module if type(module) is str else ""


def lineage(cls: type) -> list[str]:
    """The full names of the class and its bases."""
    return [f"{module_of(base)}.{class_name(base)}" for base in bases_of(cls)]


def package_of(module: object) -> str:
    return module.partition(".")[0] if type(module) is str else ""


def namespace_of(value: object) -> Mapping[Any, Any]:
    """Its `__dict__`, which is empty if it has none."""
    if is_a(value, type):
        return class_namespace(value)
    slot = _slot(value, "__dict__")
    found = None if slot is None else slot.__get__(value)
    return found if type(found) is dict else {}


def class_attribute(cls: type, name: str) -> tuple[type | None, Any]:
    """The class that defines it, and its value."""
    for base in bases_of(cls):
        if (value := class_namespace(base).get(name, ABSENT)) is not ABSENT:
            return base, value
    return None, ABSENT


def stored(value: object, name: str, default: Any = None) -> Any:
    """What the object itself has under that name, in its `__dict__` or in a slot."""
    if (found := namespace_of(value).get(name, ABSENT)) is not ABSENT:
        return found
    if type(slot := class_attribute(type(value), name)[1]) is MemberDescriptorType:
        try:
            return slot.__get__(value)
        except AttributeError:
            pass
    return default


def field(value: object, name: str) -> Any:
    """Like `stored`, but it also reads what a class that is written in C computes."""
    if (slot := _slot(value, name)) is not None:
        with suppress(AttributeError, RuntimeError):
            return slot.__get__(value)
    elif (slot := _slot(value, "__dict__")) is not None:
        return dict.get(slot.__get__(value), name)
    return None


def attributes(*owners: object) -> list[Any]:
    """What the owners refer to, without the names."""
    values = gc.get_referents(*owners)
    return values + gc.get_referents(*(value for value in values if type(value) is dict))


def find_loaded(name: str) -> Any:
    """A module's attribute by its full name, if the module has been imported."""
    module, _, attribute = name.rpartition(".")
    return namespace_of(sys.modules.get(module)).get(attribute)


def loaded_modules() -> Iterator[tuple[str, dict[str, Any]]]:
    for name, module in sys.modules.copy().items():
        if type(module) is ModuleType:
            yield name, module.__dict__
        elif is_a(module, ModuleType) and type(namespace := namespace_of(module)) is dict:
            yield name, namespace


def elements_of(container: Any, most: int = _ELEMENTS_SAMPLED) -> list[Any] | None:
    """A dictionary's are its values. None if it is not one of Python's own containers."""
    for kind in (list, tuple, set, deque):
        if is_a(container, kind):
            return list(islice(kind.__iter__(container), most))
    if is_a(container, dict):
        return list(islice(dict.values(container), most))
    if type(container) is MappingProxyType:
        return elements_of(gc.get_referents(container)[0], most)
    return None


def items_of(table: Any) -> Iterable[tuple[Any, Any]]:
    """There are none unless it is a dictionary."""
    return dict.items(table) if is_a(table, dict) else ()


def is_lazy_import(value: object) -> bool:
    """Python 3.15 binds one to a name until that is first used."""
    return type(value) is getattr(types, "LazyImportType", None)


def lazy_import_of(value: object) -> tuple[Any, Any]:
    """A module's name, or another lazy import; and the name or names that it takes, if any."""
    parts = (it for it in gc.get_referents(value) if type(it) in (str, tuple) or is_lazy_import(it))
    return next(parts), next(parts, None)


def is_standard(package: str) -> bool:
    return package in sys.stdlib_module_names


def _slot(value: object, name: str) -> Any:
    for base in bases_of(type(value)):
        found = class_namespace(base).get(name)
        if type(found) is GetSetDescriptorType or type(found) is MemberDescriptorType:
            return found
    return None
