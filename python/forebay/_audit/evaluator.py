"""Finds the objects that an expression may stand for, following calls into the app's own code."""

import sys
from collections.abc import Iterable, Sequence
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from forebay._audit import libraries
from forebay._audit.expressions import Effects, Expr, keywords_of, parameters_of
from forebay._audit.members import CONSTANT_TYPES, Members, is_property, likeliest
from forebay._audit.own_code import OwnCode
from forebay._audit.refs import REQUEST, Ref, Scope, holding, instance_of
from forebay._introspect import (
    ABSENT,
    class_attribute,
    class_name,
    find_loaded,
    is_a,
    module_of,
    namespace_of,
    package_of,
    stored,
)

# Counted in steps and not in seconds, so that the same code always gets the same plan.
MOST_STEPS = 500_000
_MOST_CALLS_DEEP = 5
_MOST_WRAPPERS = 6
_CO_GENERATORS = 0x20 | 0x200
_KNOWN_CALLS = (
    *libraries.MUTATING_CALLS,
    *libraries.PASSING_ELEMENTS,
    *libraries.PAIRING_ELEMENTS,
    *libraries.PICKING_ELEMENTS,
    *libraries.MAIN_THREAD_CALLS,
    *libraries.RANDOM_CALLS,
    *libraries.CLOCK_CALLS,
    *libraries.MAKERS,
    *("builtins.getattr", "builtins.type", "builtins.globals", "builtins.vars", "atexit.register"),
    *("importlib.import_module", "functools.partial", "typing.cast"),
)

Arguments = Sequence[tuple[str | None, list[Ref]]]


class TooMuchCode(Exception):
    """With the code that was being read."""


class Evaluator:
    def __init__(self, own: OwnCode, effects: Effects, members: Members) -> None:
        self.own = own
        self.effects = effects
        self.members = members
        self._steps = 0
        self._calling: list[CodeType] = []
        self._results: dict[tuple[object, ...], list[Ref]] = {}
        self._provisional: set[tuple[object, ...]] = set()
        known = ((find_loaded(name), name) for name in _KNOWN_CALLS)
        self._known = {id(value): name for value, name in known if value is not None}

    def begin_function(self) -> None:
        """Forget the results that rest on slots, which must know of each of their readers."""
        for key in self._provisional:
            self._results.pop(key, None)
        self._provisional.clear()

    def known_name(self, value: object) -> str:
        return self._known.get(id(value), "")

    def api_name(self, ref: Ref) -> str:
        """Its full name, if it is one that the tables may have."""
        return ref.name if ref.value is ABSENT and ref.library else self.known_name(ref.value)

    def evaluate(self, scope: Scope, expr: Expr) -> list[Ref]:
        if expr[0] == "mixed" or (expr[0] == "const" and type(expr[1]) is not CodeType):
            return []
        if (known := scope.known.get(id(expr))) is not None:
            return known[1]
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise TooMuchCode(scope.code)
        scope.known[id(expr)] = expr, []
        refs = likeliest(self._evaluate(scope, expr))
        scope.known[id(expr)] = expr, refs
        return refs

    def arguments(self, scope: Scope, call: Expr) -> Arguments:
        values = (self.evaluate(scope, argument) for argument in call[2])
        return list(zip(keywords_of(call), values, strict=True))

    def enter(self, callee: Ref, arguments: Arguments) -> Scope | None:
        """The scope of a call, if it is one of the app's own code."""
        value, first = callee.value, callee.receiver
        if is_a(value, type):
            value, first = class_attribute(value, "__init__")[1], instance_of(value)
        elif type(value) is partial:
            given = [(None, self.members.live(it, callee.name)) for it in value.args]
            named = [(key, self.members.live(it, key)) for key, it in value.keywords.items()]
            return self.enter(Ref(value.func), [*given, *named, *arguments])
        elif callee.cls is not None and self.own.has_class(callee.cls):
            value, first = class_attribute(callee.cls, "__call__")[1], callee
        elif first is not None and type(value) is not MethodType:
            first = self._first_argument(first, callee.member)

        if type(value) is CodeType and callee.scope:
            scope = Scope(value, callee.scope.namespace, {}, outer=callee.scope)
        elif function := self.own_function(value):
            scope = self.scope_of(function)
        else:
            return None
        positional = [refs for keyword, refs in arguments if keyword is None]
        positional[:0] = [[first]] if first else []
        names = scope.code.co_varnames[: scope.code.co_argcount]
        scope.variables.update(zip(names, positional, strict=False))
        scope.variables.update((keyword, refs) for keyword, refs in arguments if keyword)
        return scope

    def own_function(self, value: Any) -> FunctionType | None:
        """Through methods, properties and decorators."""
        for _ in range(_MOST_WRAPPERS):
            if value is ABSENT or (type(value) is FunctionType and not vars(value)):
                break
            if type(value) is MethodType:
                value = value.__func__
            elif type(value) is property:
                value = value.fget
            elif (inner := stored(value, "__wrapped__", stored(value, "func"))) is not None:
                value = inner
            else:
                break
        is_own = type(value) is FunctionType and self.own.has_file(value.__code__.co_filename)
        return value if is_own else None

    def scope_of(self, function: FunctionType) -> Scope:
        defaults = self.defaults_of(function)
        return Scope(function.__code__, function.__globals__, defaults, function.__closure__)

    def defaults_of(self, function: FunctionType) -> dict[str, list[Ref]]:
        """Those that can be changed. A library's object is a marker, as `Query()` is."""
        code, found = function.__code__, {}
        names = reversed(code.co_varnames[: code.co_argcount]) if function.__defaults__ else ()
        defaults = dict(zip(names, reversed(function.__defaults__ or ()), strict=False))
        for name, value in (defaults | (function.__kwdefaults__ or {})).items():
            if value is None or id(cls := type(value)) in CONSTANT_TYPES:
                continue
            is_plain = package_of(module_of(cls)) in ("builtins", "collections")
            if is_plain or self.own.has_class(cls):
                found[name] = [*self.members.live(value, f"the default of {name}"), REQUEST]
        return found

    def result(self, callee: Ref, arguments: Arguments = ()) -> list[Ref]:
        """What a call of the app's own code returns."""
        if is_a(callee.value, type):
            return [instance_of(callee.value, self.members.is_singleton(callee.value))]
        if (scope := self.enter(callee, arguments)) is None:
            return []
        key = (id(scope.code), id(scope.closure or scope.outer), *scope.binding_key())
        if key not in self._results and len(self._calling) < _MOST_CALLS_DEEP:
            self._results[key], reads = [], self.members.slots.reads
            self._calling.append(scope.code)
            refs = self._evaluate_all(scope, self.effects.returns_in(scope.code))
            self._calling.pop()
            if scope.code.co_flags & _CO_GENERATORS:
                # A dependency or a context manager gives what it yields.
                refs = [holding(refs), *refs * (scope.code.co_name != "<genexpr>")]
            self._results[key] = likeliest(refs)
            if self.members.slots.reads > reads or scope.outer:
                self._provisional.add(key)
        elif key in self._provisional or key not in self._results:
            self.members.slots.reads += 1
        refs = self._results.get(key, [])
        is_cached = class_name(type(callee.value)) in ("_lru_cache_wrapper", "cached_property")
        if is_cached and (callee.receiver is None or callee.receiver.lasts):
            refs = [ref.kept_as(f"what {scope.code.co_name} caches") for ref in refs]
            for ref in refs:
                self.members.on_lasting(ref)
        return refs

    def variable(self, scope: Scope, name: str) -> list[Ref]:
        code = scope.code
        if name in scope.variables:
            return scope.variables[name]
        if name in code.co_freevars and scope.closure:
            cell = scope.closure[code.co_freevars.index(name)]
            try:
                if (value := cell.cell_contents) is not None:
                    return self.members.live(value, name)
            except ValueError:
                pass
            assigned = self.members.slots.get((id(cell), name))
            return [ref.kept_as(name) for ref in assigned or [Ref()]]
        if name in code.co_freevars:
            return self._cell(scope.outer, name) if scope.outer else []
        if name in parameters_of(code):
            return (self.members.apps if name == "app" else None) or [REQUEST]
        return []

    def _cell(self, scope: Scope, name: str) -> list[Ref]:
        assignments = self.effects.assignments_in(scope.code)
        values = (it for place, it in assignments if place[0] == "variable" and place[1] == name)
        return [*self.variable(scope, name), *self._evaluate_all(scope, values)]

    def _first_argument(self, receiver: Ref, member: str) -> Ref | None:
        is_class = is_a(receiver.value, type)
        cls = receiver.value if is_class else receiver.cls
        if cls is None or cls is ModuleType:
            return None
        found = class_attribute(cls, member)[1]
        if type(found) is classmethod:
            return Ref(cls, type(cls), class_name(cls), lasts=True)
        return None if is_class or found is ABSENT or type(found) is staticmethod else receiver

    def _evaluate_all(self, scope: Scope, exprs: Iterable[Expr]) -> list[Ref]:
        return [ref for expr in exprs for ref in self.evaluate(scope, expr)]

    def _evaluate(self, scope: Scope, expr: Expr) -> list[Ref]:
        match expr[0]:
            case "global":
                return self.members.global_named(scope.namespace, expr[1])
            case "variable":
                return self.variable(scope, expr[1])
            case "attr":
                return self._attribute(self.evaluate(scope, expr[1]), expr[2])
            case "item":
                return self._item(self.evaluate(scope, expr[1]), expr[2])
            case "call":
                callees = self.evaluate(scope, expr[1])
                if expr[1][0] == "attr" and expr[1][2] == "__new__" and expr[2]:
                    callees = self.evaluate(scope, expr[2][0])
                return [ref for callee in callees for ref in self._call(scope, callee, expr)]
            case "import":
                return self._import(scope, expr)
            case "const":
                ref = Ref(expr[1], FunctionType, expr[1].co_name)
                ref.scope = scope
                return [ref]
            case "either":
                return self._evaluate_all(scope, expr[1])
            case "tuple" if len(expr[1]) > 1:
                return [holding(*(self.evaluate(scope, part) for part in expr[1]))]
            case "list" | "tuple":
                return [holding(self._evaluate_all(scope, expr[1]))]
            case "dict" | "slice":
                return [Ref(cls=dict if expr[0] == "dict" else slice)]
        return []

    def _attribute(self, holders: list[Ref], name: str) -> list[Ref]:
        refs = []
        for holder in holders:
            for ref in self.members.attribute(holder, name):
                refs += self.result(ref) if is_property(ref.value) else [ref]
        return refs

    def _item(self, holders: list[Ref], key: Expr) -> list[Ref]:
        if key[0] == "slice" or (key[0] == "const" and type(key[1]) is slice):
            return [holding(self._elements(holders))]
        return self._elements(holders, key[1] if key[0] == "const" else ABSENT)

    def _elements(self, holders: list[Ref], key: object = ABSENT) -> list[Ref]:
        return [ref for holder in holders for ref in self.members.elements(holder, key)]

    def _call(self, scope: Scope, callee: Ref, call: Expr) -> list[Ref]:
        if callee is REQUEST:
            return [REQUEST]
        arguments, receiver = call[2], callee.receiver
        name = self.api_name(callee)
        if name and (refs := self._call_known(scope, name, arguments)) is not None:
            return refs
        value = callee.value
        if is_a(value, type) or type(value) is CodeType or self.own_function(value):
            return self.result(callee, self.arguments(scope, call))
        if receiver and receiver.cls is not ModuleType:
            if callee.member in ("get", "setdefault", "pop") and arguments:
                return self._item([receiver], arguments[0])
            if callee.member in ("values", "copy"):
                copy = holding(self._elements([receiver]))
                copy.original = receiver if callee.member == "copy" and receiver.lasts else None
                return [copy]
            if callee.member == "get_app_config" and arguments:
                configs = self.members.live(stored(receiver.value, "app_configs"), "AppConfig")
                refs = self._item(configs, arguments[0])
                return [ref for ref in refs if self.own.has_class(ref.cls)]
            if callee.member == "items":
                return [holding([holding([], self._elements([receiver]))])]
        module = value.__module__ if type(value) is FunctionType else None
        package = package_of(module) or callee.library
        return [Ref(library=package if package in libraries.OUTSIDE_THE_PROCESS else "")]

    def _call_known(self, scope: Scope, name: str, arguments: Sequence[Expr]) -> list[Ref] | None:
        values = [self.evaluate(scope, argument) for argument in arguments]
        first = values[0] if values else []
        if name in libraries.PASSING_ELEMENTS:
            return [holding([ref for refs in values for ref in self._elements(refs)])]
        if name in libraries.PAIRING_ELEMENTS:
            counts: list[list[Ref]] = [[]] * (name == "builtins.enumerate")
            return [holding([holding(*counts, *map(self._elements, values))])]
        if name in libraries.PICKING_ELEMENTS:
            return self._elements(first)
        if name in libraries.MAKERS:
            cls = find_loaded(libraries.MAKERS[name])
            return [Ref(cls=cls)] if is_a(cls, type) else None
        match name, arguments:
            case "builtins.getattr", (_, ("const", str(attribute)), *_):
                return self._attribute(first, attribute)
            case "builtins.type", (_,):
                return self._attribute(first, "__class__")
            case "builtins.vars", (_,):
                return self._attribute(first, "__dict__")
            case "builtins.globals", ():
                return [Ref(scope.namespace, dict, "its globals", lasts=True)]
            case "typing.cast", (_, _):
                return values[1]
            case "importlib.import_module", (("const", str(module)),):
                return [self.members.module(module)]
        return None

    def _import(self, scope: Scope, expr: Expr) -> list[Ref]:
        _, name, level, names = expr
        if level[0] == "const" and level[1]:
            package = str(scope.namespace.get("__package__") or "").rsplit(".", level[1] - 1)[0]
            name = f"{package}.{name}".strip(".")
        module = self.members.module(name)
        if names[0] != "const" or not names[1]:
            return [self.members.module(package_of(name))]
        for member in names[1] if name in self.own.namespaces else ():
            if member not in namespace_of(sys.modules.get(name)):
                self.own.find(f"{name}.{member}")
        return [module]
