"""Reads all of the app's own functions, with the live objects at hand."""

import sys
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType
from typing import Any

from forebay._audit import libraries
from forebay._audit.changes import Changes
from forebay._audit.evaluator import Evaluator
from forebay._audit.expressions import Effects, Role, is_body, name_of, nested_in, parameters_of
from forebay._audit.finding import MOST_FINDINGS, Finding
from forebay._audit.first_use import is_work
from forebay._audit.heap import Heap
from forebay._audit.inventory import Inventory
from forebay._audit.library_state import find_local_caches
from forebay._audit.members import Members
from forebay._audit.own_code import Namespace, OwnCode
from forebay._audit.phases import Phase, Phases
from forebay._audit.refs import Ref, Scope, instance_of, is_data
from forebay._audit.writes import Suspect
from forebay._introspect import (
    ABSENT,
    bases_of,
    class_attribute,
    class_name,
    is_a,
    namespace_of,
    qualified_name,
)

# A function is read again when something that it depends on turns out to be assigned elsewhere.
_MOST_ROUNDS = 6


class Reading:
    def __init__(
        self,
        own: OwnCode,
        heap: Heap,
        lifespan_state: dict[str, Any],
        factory: str | None,
        hooks: Collection[str],
    ) -> None:
        self.own = own
        self.effects = Effects()
        apps = heap.instances(*libraries.APPS)
        members = self._members = Members(own, self.effects, apps, lifespan_state)
        self.evaluator = Evaluator(own, self.effects, members)
        self.inventory = Inventory(heap, self.evaluator)
        self.changes = Changes(self.evaluator, self.inventory.locks, find_local_caches(heap))
        configs = heap.instances("django.apps.config.AppConfig")
        methods = (class_attribute(type(it), "ready")[1] for it in configs)
        ready = [it.__code__ for it in map(self.evaluator.own_function, methods) if it]
        self.phases = Phases(self.evaluator, self.scope_of, factory, hooks, ready)
        # A live function, or the scope of code that has not been imported.
        self._entries: list[FunctionType | Scope] = [*self.inventory.functions]
        self._numbers = {
            id(it.__code__): number for number, it in enumerate(self.inventory.functions)
        }
        self._namespaces = {it.get("__file__"): it for it in own.namespaces.values()}
        self._lasting_classes: dict[int, Ref] = {}
        # The qualified names of those, and of the classes that have live instances.
        self._lasting_owners: set[str] = set()
        self._usually_lasting: tuple[str, ...] = ("cls", "app")
        if "litestar" in sys.modules:
            self._usually_lasting += ("state",)
        # The names that are set on first use, and those in which requests keep state.
        self.made_once: set[str] = set()
        self.state_names: set[str] = set()
        self._suspects: dict[int, list[Suspect]] = {}
        members.on_lasting = self._handle_lasting

    def find(self, has_started: bool) -> Iterator[Finding]:
        """Unless the app `has_started`, what its lifespan would make is only in its code."""
        self._read_all()
        counts = dict.fromkeys(("state", "main thread", "shared data"), 0)
        for number, suspects in sorted(self._suspects.items()):
            code = self._code_of(number)
            for kind, where, offset, text, is_to_self, is_reset, guards in suspects:
                if counts[kind] >= MOST_FINDINGS or (is_reset and self.phases.is_unused(code)):
                    continue
                phase = self.phases.of(code, is_to_self)
                if guards and self._is_first_use(where, guards):
                    self.made_once |= guards
                    continue
                is_made_later = is_body(code) or (phase is Phase.LIFESPAN and not has_started)
                if phase is Phase.REQUEST or (is_made_later and text in _MADE_BY_CLASSES):
                    counts[kind] += 1
                    if kind == "state":
                        self.state_names.add(text.rpartition(" ")[2].rpartition(".")[2])
                    if kind == "main thread" and self.phases.is_in_generator(code, where):
                        kind = "main thread in a stream"
                    yield Finding(kind, self.own.place(where, offset), text)
        yield from self._find_in_caches()

    def scope_of(self, code: CodeType) -> Scope | None:
        if (number := self._numbers.get(id(code))) is not None:
            return self._bind(self._entries[number])
        return self._bare_scope(code) if is_body(code) else None

    def any_scope_of(self, code: CodeType) -> Scope:
        return self.scope_of(code) or self._bare_scope(code)

    def has_lasting_instance(self, name: str) -> bool | None:
        """Of the class of that name: True if one is live, and False if one is yet to be made."""
        if name not in self._lasting_owners:
            return None
        classes = (it for it in self.inventory.classes if class_name(it) == name)
        return any(id(it) in self.inventory.instances for it in classes)

    def _bare_scope(self, code: CodeType) -> Scope:
        return Scope(code, self._namespaces.get(code.co_filename, {}), {})

    def _read_all(self) -> None:
        slots, effects, read, added = self._members.slots, self.effects, 0, 0
        for cached in self.inventory.caches:
            self.evaluator.result(Ref(cached, type(cached)))
        self._add_what_is_kept()
        self._lasting_owners = {
            qualified_name(it)
            for it in self.inventory.classes
            if id(it) in self.inventory.instances or id(it) in self._lasting_classes
        }
        effects.new_names.clear()
        for _ in range(_MOST_ROUNDS):
            again, slots.outdated = slots.outdated, set()
            names, effects.new_names = effects.new_names, set()
            if names:
                again.update(it for it in range(read) if _mentions_any(self._code_of(it), names))
            for number in sorted(again):
                self._read(number)
            while read < len(self._entries) or added < len(self.own.unimported):
                if read == len(self._entries):
                    self._add_unimported(self.own.unimported[added])
                    added += 1
                self._read(read)
                read += 1

    def _code_of(self, number: int) -> CodeType:
        entry = self._entries[number]
        return entry.code if isinstance(entry, Scope) else entry.__code__

    def _read(self, number: int) -> None:
        entry = self._entries[number]
        if type(entry) is not FunctionType or self._may_reach_out(entry):
            self._members.slots.reader = number
            self._suspects[number] = self.changes.find(self._bind(entry))

    def _may_reach_out(self, function: FunctionType) -> bool:
        """Most reach nothing that lasts, which shows without working out what their names are."""
        code, lasting = function.__code__, self._usually_lasting
        if function.__qualname__.rpartition(".")[0] in self._lasting_owners:
            lasting += code.co_varnames[:1]
        if function.__defaults__ or function.__kwdefaults__:
            lasting += tuple(self.evaluator.defaults_of(function))
        if bound := self.inventory.bindings.of(function):
            lasting += tuple(name for name, refs in bound.items() if any(map(is_data, refs)))
        return self.effects.reaches_out(code, lasting)

    def _bind(self, entry: FunctionType | Scope) -> Scope:
        if isinstance(entry, Scope):
            return Scope(entry.code, entry.namespace, entry.variables)
        scope, members, code = self.evaluator.scope_of(entry), self._members, entry.__code__
        if code.co_argcount and (cls := self.inventory.class_of(entry)) is not None:
            kind = type(namespace_of(cls).get(code.co_name))
            takes_class = kind is classmethod or code.co_name == "__new__"
            if takes_class or kind is not staticmethod:
                scope.variables[code.co_varnames[0]] = self._selves(code, cls, takes_class)
        scope.variables |= self.inventory.bindings.of(entry)
        if "litestar" in sys.modules and "state" in parameters_of(code):
            scope.variables["state"] = [
                it for app in members.apps for it in members.attribute(app, "state")
            ]
        return scope

    def _selves(self, code: CodeType, cls: type, takes_class: bool) -> list[Ref]:
        name = class_name(cls)
        if takes_class:
            return self._members.live(cls, name)
        if code.co_name not in libraries.CONSTRUCTORS:
            live = self.inventory.instances.get(id(cls), ())
            refs = [ref for it in live for ref in self._members.live(it, name)]
            if refs or id(cls) in self._lasting_classes:
                return refs or [self._lasting_classes[id(cls)]]
        return [instance_of(cls)]

    def _add_what_is_kept(self) -> None:
        for cls in self.inventory.singletons:
            self._handle_lasting(Ref(cls=cls, lasts=True))
        for cls, name, refs in self.inventory.bindings.attributes:
            self._members.slots.add((id(cls), name), refs)
            self.effects.add_role(Role.MEMBER, [name] * any(map(is_data, refs)))
        for code in self.own.codes_naming(libraries.CLASS_TAKERS):
            scope = self.any_scope_of(code)
            for _, (_, taker, arguments, _) in self.effects.calls_in(code):
                if arguments and name_of(taker) in libraries.CLASS_TAKERS:
                    for ref in self.evaluator.evaluate(scope, arguments[0]):
                        if is_a(ref.value, type):
                            self._handle_lasting(Ref(cls=ref.value, lasts=True))

    def _is_first_use(self, code: CodeType, guards: frozenset[str]) -> bool:
        users = [it for it in self.phases.users_of(code) if self.phases.of(it) is Phase.REQUEST]
        is_guarded = self.changes.first_use.is_called_if_unset
        return bool(users) and all(is_guarded(it, code.co_name, guards) for it in users)

    def _find_in_caches(self) -> Iterator[Finding]:
        """What a cached function makes is made on first use, and must be the same in each."""
        for cached in self.inventory.caches:
            scope = self.evaluator.enter(Ref(cached, type(cached)), ())
            if scope and any(
                is_work(it) or self.changes.first_use.draws(scope, it)
                for it in self.effects.returns_in(scope.code)
            ):
                code = scope.code
                if self.phases.of(code) >= Phase.LIFESPAN:
                    text = f"keeps state in what {code.co_name} caches"
                    yield Finding("state", self.own.place(code, len(code.co_code) - 2), text)

    def _handle_lasting(self, ref: Ref) -> None:
        if ref.value is not ABSENT or ref.cls is None or type.__subclasscheck__(type, ref.cls):
            return
        for base in filter(self.own.has_class, bases_of(ref.cls)):
            if id(base) not in self._lasting_classes:
                self._lasting_classes[id(base)] = instance_of(ref.cls, lasts=True)
                self._lasting_owners.add(qualified_name(base))
                functions = map(self.evaluator.own_function, namespace_of(base).values())
                numbers = (self._numbers.get(id(it.__code__)) for it in functions if it)
                self._members.slots.outdated.update(it for it in numbers if it is not None)

    def _add_unimported(self, namespace: Namespace) -> None:
        """With no live objects, a class is taken to last if the module calls it."""
        body = self.own.bodies[namespace["__file__"]]
        self._namespaces[body.co_filename] = namespace
        called = {name_of(call[1]) for _, call in self.effects.calls_in(body)}
        for place, value in self.effects.assignments_in(body):
            if place[0] == "global" and value[0] in ("list", "dict", "call"):
                self.effects.add_role(Role.NESTED, [place[1]])
        self.effects.add_role(Role.OWN, [it.co_name for it in nested_in(body)])
        scopes = [Scope(body, namespace, {})]
        for code in nested_in(body):
            for method in nested_in(code) if is_body(code) else ():
                first = method.co_varnames[: min(method.co_argcount, 1)]
                lasts = first == ("cls",) or (
                    code.co_name in called and method.co_name not in libraries.CONSTRUCTORS
                )
                variables = {it: [Ref(name=code.co_name, lasts=lasts)] for it in first}
                scopes.append(Scope(method, namespace, variables))
            if not is_body(code):
                scopes.append(Scope(code, namespace, {}))
        for scope in scopes:
            self._numbers[id(scope.code)] = len(self._entries)
            self._entries.append(scope)


def _mentions_any(code: CodeType, names: set[str]) -> bool:
    if not names.isdisjoint(code.co_names):
        return True
    return CodeType in map(type, code.co_consts) and any(
        _mentions_any(it, names) for it in nested_in(code)
    )


_MADE_BY_CLASSES = {text for _, _, text in libraries.CLASSES.values()}
