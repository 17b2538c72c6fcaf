"""Catches state that the reading missed, by comparing before a second process is first started."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any

from forebay._audit.finding import Finding
from forebay._audit.inventory import Inventory
from forebay._audit.objects import bases_of, class_name, is_a, namespace_of
from forebay._audit.own_code import OwnCode

# Of each container, besides its length.
_ELEMENTS_COMPARED = 64
_COMPARED = (list, set, deque, dict, int, float, str, bytes)


class Snapshot:
    """Of the containers, numbers and strings that the app's modules and objects hold directly."""

    def __init__(self, own: OwnCode, inventory: Inventory, filled_once: Collection[int]) -> None:
        self._own = own
        holders: list[tuple[Mapping[Any, Any], str, str]] = [
            (it, "", name) for it, name in inventory.globals
        ]
        for holder, name in inventory.members:
            cls = holder if is_a(holder, type) else type(holder)
            # A library may fill in what it finds on a class of its own kind.
            if all(map(own.has_class, bases_of(cls)[:-1])):
                holders.append((namespace_of(holder), f"{class_name(cls)}.", name))
        self._places = [it for it in holders if id(it[0].get(it[2])) not in filled_once]
        self._marks: list[object] = []

    def take(self) -> None:
        self._marks = [_mark(namespace.get(name)) for namespace, _, name in self._places]

    def find_changes(self) -> Iterator[Finding]:
        """Any thread may ask."""
        for (namespace, owner, name), mark in zip(self._places, self._marks, strict=False):
            try:
                has_changed = mark is not None and _mark(namespace.get(name)) != mark
            except RuntimeError:
                # It is changing at this moment.
                has_changed = True
            if has_changed:
                yield Finding(
                    "state", self._own.locate(name), f"has changed {owner}{name} while serving"
                )


def _mark(value: Any) -> object:
    """None for what is not compared. A flag or an empty string may be set on first use."""
    if not is_a(value, *_COMPARED) or type(value) is bool:
        return None
    if is_a(value, dict):
        return dict.__len__(value), [*map(id, islice(dict.values(value), _ELEMENTS_COMPARED))]
    for kind in (list, set, deque):
        if is_a(value, kind):
            return kind.__len__(value), [*map(id, islice(kind.__iter__(value), _ELEMENTS_COMPARED))]
    if type(value) is int or type(value) is float:
        return repr(value)
    return (value or None) if type(value) is str or type(value) is bytes else None
