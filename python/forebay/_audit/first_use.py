"""Tells a value that every process would make alike, once, from one that requests change."""

from collections.abc import Iterator
from types import CodeType
from typing import Literal

from forebay._audit import libraries
from forebay._audit.evaluator import Evaluator
from forebay._audit.expressions import Expr, constants_in, dotted, name_of, parts_of, walk
from forebay._audit.refs import REQUEST, Scope

Variation = Literal["request", "chance"] | None

_PROBES = ("hasattr", "getattr", "get", "globals")
_MOST_CALLS_DEEP = 2


class FirstUse:
    def __init__(self, evaluator: Evaluator) -> None:
        self._effects = evaluator.effects
        self._evaluator = evaluator

    def is_checked_before(self, code: CodeType, offset: int, name: str | None) -> bool:
        """Whether the code has asked if the name has a value yet, or a flag that says so."""
        assignments = self._effects.assignments_in(code)
        flags = (place for place, it in assignments if it[0] == "const" and it[1] is True)
        names = {name, *map(name_of, flags)} - {None}
        tests = self._effects.tests_before(code, offset)
        return name is not None and any(not names.isdisjoint(_probed_by(test)) for test in tests)

    def compares_with_request(self, scope: Scope, offset: int, name: str | None) -> bool:
        """Whether that check depends on the request, as in `if user != current: current = user`."""
        tests = self._effects.tests_before(scope.code, offset)
        return any(
            name in _probed_by(test) and self.variation(scope, test) == "request" for test in tests
        )

    def names_set_by(self, code: CodeType) -> frozenset[str]:
        places = (it for kind, _, it, _ in self._effects.all_of(code) if kind == "set")
        return frozenset(filter(None, map(name_of, places)))

    def is_called_if_unset(self, caller: CodeType, name: str, guards: frozenset[str]) -> bool:
        """Whether it calls the function, and only after it has tested one of these."""
        calls = [at for at, call in self._effects.calls_in(caller) if name_of(call[1]) == name]
        return bool(calls) and any(self.is_checked_before(caller, calls[0], it) for it in guards)

    def makes_a_value(self, code: CodeType) -> bool:
        """A flag beside a value only says that it has been made. Alone, it may mean anything."""
        return any(
            value[0] == "call" and place[0] != "item" and not is_work(value)
            for place, value in self._effects.assignments_in(code)
        )

    def variation(self, scope: Scope, expr: Expr, depth: int = 0) -> Variation:
        """What, if anything, makes it differ between two processes."""
        found: Variation = None
        for part in walk(expr):
            if part[0] == "call":
                found = self._of_call(scope, part, depth) or found
            if found == "request" or self._is_from_request(scope, part):
                return "request"
        return found

    def draws(self, scope: Scope, expr: Expr) -> bool:
        """Whether chance or the time has a part in it."""
        return any(part[0] == "call" and self._of_call(scope, part, 0) for part in walk(expr))

    def _is_from_request(self, scope: Scope, expr: Expr) -> bool:
        if expr[0] not in ("variable", "global", "attr"):
            return False
        refs = self._evaluator.evaluate(scope, expr)
        if expr[0] == "variable" and not (scope.closure and expr[1] in scope.code.co_freevars):
            return not refs or not all(ref.lasts for ref in refs)
        return any(ref is REQUEST for ref in refs)

    def _of_call(self, scope: Scope, call: Expr, depth: int) -> Variation:
        if name_of(call[1]) in _CHANCE_METHODS:
            return "chance"
        evaluator = self._evaluator
        for callee in evaluator.evaluate(scope, call[1]):
            if evaluator.api_name(callee) in _CHANCE_CALLS:
                return "chance"
            if depth < _MOST_CALLS_DEEP and (inner := evaluator.enter(callee, ())):
                # What it is given has been looked at where it is called.
                results = self._effects.returns_in(inner.code)
                if any(self._has_own_variation(inner, it, depth + 1) for it in results):
                    return "chance"
        return None

    def _has_own_variation(self, scope: Scope, expr: Expr, depth: int) -> bool:
        return any(
            self._of_call(scope, part, depth)
            if part[0] == "call"
            else self._is_from_request(scope, part)
            for part in walk(expr)
            if part[0] in ("call", "global")
        )


def is_work(value: Expr) -> bool:
    """A thread, a task or a database that is made on first use is still one for each process."""
    calls = (name_of(part[1]) for part in walk(value) if part[0] == "call")
    return not libraries.STARTERS.isdisjoint(calls) or any(map(is_in_memory, constants_in(value)))


def is_in_memory(database: str) -> bool:
    is_bare = database.startswith("sqlite") and database.endswith("://")
    return is_bare or ":memory:" in database or "mode=memory" in database


def alternatives_to(place: Expr, value: Expr) -> list[Expr]:
    """Of `x = x or make()`, only what is made."""
    parts = parts_of(value) if value[0] == "either" else ()
    others = [it for it in parts if it[0] != place[0] or name_of(it) != name_of(place)]
    return others if 0 < len(others) < len(parts) else [value]


def mentions(expr: Expr, name: str | None) -> bool:
    return name is not None and any(name_of(part) == name for part in walk(expr))


def reads(expr: Expr, place: Expr) -> bool:
    """Whether it is computed from what is in the place, or in what has that as an item."""
    while place[0] == "item" and name_of(place) is None:
        place = place[1]
    name = name_of(place)
    if place[0] == "item":
        return name in constants_in(expr) and mentions(expr, name_of(place[1]))
    return name is not None and any(it[0] == place[0] and name_of(it) == name for it in walk(expr))


def _probed_by(test: Expr) -> Iterator[str | None]:
    for operand in parts_of(test) if test[0] in ("mixed", "either") else (test,):
        if operand[0] == "const":
            yield operand[1] if type(operand[1]) is str else None
        elif operand[0] in ("mixed", "either"):
            yield from _probed_by(operand)
        elif operand[0] != "call":
            yield name_of(operand)
        elif dotted(operand[1]).rpartition(".")[2] in _PROBES:
            yield from constants_in(operand)


_CHANCE_CALLS = libraries.RANDOM_CALLS | libraries.CLOCK_CALLS
_CHANCE_METHODS = libraries.RANDOM_METHODS | libraries.CLOCK_METHODS
