"""Reads the app's objects without running a property, `__getattr__` or a metaclass of theirs."""

import gc
import sys
from contextlib import suppress
from types import CellType, GetSetDescriptorType, MemberDescriptorType, MethodType
from typing import Any

_MRO = vars(type)["__mro__"]
_NAMESPACE = vars(type)["__dict__"]


def is_a(value: object, *classes: type) -> bool:
    """`isinstance` would ask the value for its `__class__`, which wakes a lazy proxy."""
    kind = type(value)
    return any(type.__subclasscheck__(cls, kind) for cls in classes)


def field(value: object, name: str) -> Any:
    """The stored attribute, or None."""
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


def has_method(value: object, name: str) -> bool:
    return any(name in _NAMESPACE.__get__(cls) for cls in _MRO.__get__(type(value)))


def loaded_class(module: str, name: str) -> list[type]:
    """The class, if the app has imported its module."""
    found = field(sys.modules.get(module), name)
    return [found] if is_a(found, type) else []


def held_by(coroutine: object, frame: object) -> list[Any]:
    """The values in a suspended coroutine's variables and on its stack, without their names.

    Before Python 3.13, `f_locals` would overwrite what `locals()` gave the app, and keep the
    values alive after the app has dropped them.
    """
    values = []
    for value in gc.get_referents(coroutine if sys.version_info >= (3, 11) else frame):
        if type(value) is CellType:
            values += gc.get_referents(value)
        else:
            # A `with` block holds its manager as a bound method.
            values.append(value.__self__ if type(value) is MethodType else value)
    return values


def _slot(value: object, name: str) -> Any:
    for cls in _MRO.__get__(type(value)):
        found = _NAMESPACE.__get__(cls).get(name)
        if type(found) is GetSetDescriptorType or type(found) is MemberDescriptorType:
            return found
    return None
