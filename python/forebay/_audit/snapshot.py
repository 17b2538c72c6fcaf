"""Catches state that the reading missed, by comparing before a second process is first started."""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from forebay._audit.finding import Finding
from forebay._audit.reading import Reading
from forebay._introspect import bases_of, class_name, elements_of, is_a, namespace_of

# Of each container, besides its length.
_ELEMENTS_COMPARED = 64
# Of those, how many are looked into, and how deep.
_ELEMENTS_ENTERED = 4
_DEPTH = 3


class Snapshot:
    """Of the containers, numbers and strings that the app's modules and objects hold."""

    def __init__(self, reading: Reading) -> None:
        own, inventory = reading.own, reading.inventory
        self._own = own
        holders: list[tuple[Mapping[Any, Any], str, str]] = [
            (it, "", name) for it, name in inventory.globals
        ]
        for holder, name in inventory.members:
            cls = holder if is_a(holder, type) else type(holder)
            # A library may fill in what it finds on a class of its own kind.
            if all(map(own.has_class, bases_of(cls)[:-1])):
                holders.append((namespace_of(holder), f"{class_name(cls)}.", name))
        holders += [({name: it}, "", name) for name, it in inventory.bindings.containers]
        self._places = [it for it in holders if it[2] not in reading.made_once]
        self._filled_once = reading.changes.writes.filled_once
        self._marks: list[object] = []

    def take(self) -> None:
        self._marks = [self._mark(namespace.get(name)) for namespace, _, name in self._places]

    def find_changes(self) -> Iterator[Finding]:
        """Any thread may ask."""
        for (namespace, owner, name), mark in zip(self._places, self._marks, strict=False):
            try:
                has_changed = mark is not None and self._mark(namespace.get(name)) != mark
            except RuntimeError:
                # It is changing at this moment.
                has_changed = True
            if has_changed:
                text = f"has changed {owner}{name} while serving"
                yield Finding("state", self._own.locate(name), text)

    def _mark(self, value: Any, depth: int = _DEPTH) -> object:
        """None for what is not compared. A flag or an empty string may be set on first use."""
        if type(value) is str or type(value) is bytes:
            return value or None
        if type(value) is int or type(value) is float:
            return value if type(value) is int else repr(value)
        kind: Any = next((it for it in (dict, list, set, deque) if is_a(value, it)), None)
        if kind is None or id(value) in self._filled_once:
            return None
        elements = elements_of(value, _ELEMENTS_COMPARED) or []
        inner = (it for it in elements if type(it) is dict or type(it) is list or type(it) is set)
        marks = [self._mark(it, depth - 1) for it in islice(inner, _ELEMENTS_ENTERED * (depth > 1))]
        return kind.__len__(value), [*map(id, elements)], marks
