"""The live objects, by class."""

import gc
from collections.abc import Iterator
from typing import Any

from forebay._introspect import find_loaded, is_a
from forebay._native import group_by_class


class Heap:
    def __init__(self) -> None:
        # By the identity of the class, as its metaclass may define `__hash__`.
        self._groups: dict[int, list[Any]] = {}
        self._asked_for: set[int] = set()

    def take_stock(self) -> None:
        """Add what the collector knows of, which after `gc.freeze` is what has been made since."""
        earlier, self._groups = self._groups, group_by_class(gc.get_objects())
        for key, group in earlier.items():
            self._groups[key] = group + self._groups.get(key, [])

    def keep_what_was_asked_for(self) -> None:
        """To look at the rest again, a forked worker would have to copy all of its pages."""
        self._groups = {key: it for key, it in self._groups.items() if key in self._asked_for}

    def classes(self) -> list[type]:
        """Those that have instances."""
        return [type(group[0]) for group in self._groups.values() if group]

    def exactly(self, cls: type) -> list[Any]:
        self._asked_for.add(id(cls))
        return self._groups.get(id(cls), [])

    def instances(self, *classes: type | str) -> list[Any]:
        """A class may be given by its full name, and has none if it has not been imported."""
        found = (find_loaded(cls) if type(cls) is str else cls for cls in classes)
        heirs = {id(heir): heir for cls in found if is_a(cls, type) for heir in _heirs(cls)}
        return [each for heir in heirs.values() for each in self.exactly(heir)]

    def keep_only(self, cls: type, instances: list[Any]) -> None:
        """Forget the other instances of the class and its heirs."""
        for heir in _heirs(cls):
            self._groups.pop(id(heir), None)
        self._groups |= group_by_class(instances)


def _heirs(cls: Any) -> Iterator[type]:
    yield cls
    for heir in type.__subclasses__(cls):
        yield from _heirs(heir)
