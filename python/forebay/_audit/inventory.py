"""The app's own functions, classes and long-lived objects, and what each name may stand for."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import compress
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from forebay._audit import libraries
from forebay._audit.bindings import Bindings
from forebay._audit.evaluator import Evaluator
from forebay._audit.expressions import Role
from forebay._audit.heap import Heap
from forebay._audit.members import CONSTANT_TYPES
from forebay._audit.refs import REQUEST
from forebay._introspect import (
    bases_of,
    class_name,
    class_namespace,
    elements_of,
    is_a,
    is_lazy_import,
    module_of,
    namespace_of,
    qualified_name,
)

# A class's first instances stand for all of them.
_INSTANCES_SAMPLED = 3
_NOTABLE_CALLS = libraries.MUTATING_CALLS | libraries.MAIN_THREAD_CALLS.keys()
_METHODS = libraries.MUTATORS | libraries.MUTATORS_BY_KEYWORD | libraries.THREAD_BOUND_USES
_PASSING = libraries.PASSING_ELEMENTS | libraries.PAIRING_ELEMENTS | libraries.PICKING_ELEMENTS
_MAKERS = ("__new__", "__call__", "__init__")
_CONTAINERS = set(map(id, (list, dict, set)))
_PLAIN_IN_A_CLASS = CONSTANT_TYPES | set(map(id, (FunctionType, type(None), tuple, type)))


class Inventory:
    def __init__(self, heap: Heap, evaluator: Evaluator) -> None:
        own, effects, members = evaluator.own, evaluator.effects, evaluator.members
        self._own = own
        self._heap = heap
        self._members = members
        self._evaluator = evaluator
        self._roles, self._add_role = effects.roles, effects.add_role
        self.functions = self._find_functions()
        # They are libraries' functions, which are about to be forgotten.
        self.bindings = Bindings(heap, evaluator)
        self.classes: list[type] = [*filter(own.has_class, heap.instances(type))]
        heap.keep_only(FunctionType, self.functions)
        heap.keep_only(type, self.classes)
        # By the identity of the class that has the methods, which may be a base of theirs.
        self.instances: dict[int, list[Any]] = {}
        # What the app's modules, classes and long-lived objects hold, and under what name.
        self.globals: list[tuple[Mapping[str, Any], str]] = []
        self.members: list[tuple[Any, str]] = []
        self.caches: list[Any] = []
        self.locks: set[str] = set()

        names = [it.__name__ for it in self.functions]
        names += _last_names(*map(qualified_name, self.classes))
        effects.roles.update(dict.fromkeys(names, Role.OWN))
        notable = (*_NOTABLE_CALLS, *libraries.CLASSES, *libraries.PLOTTERS, "import_module")
        self._add_role(Role.NOTABLE, _last_names(*notable))
        self._add_role(Role.METHOD, _METHODS)
        self._add_role(Role.PASSING, _last_names(*_PASSING, "getattr", "vars", "cast"))
        self._add_role(Role.NESTED, ("type", "globals", "import_module", "get_app_config"))
        self._add_role(Role.MEMBER, ("app", "state", "registry", "__class__"))
        makers = (it for it in self.functions if it.__name__ in _MAKERS)
        has_any = any(map(members.keeps_instance, makers))
        self.singletons = [*filter(members.is_singleton, self.classes)] if has_any else []
        self._add_role(Role.NESTED, map(class_name, self.singletons))
        self._look_through_modules()
        self._look_through_classes()
        for cls in filter(own.has_class, heap.classes()):
            self._add_instances(cls)

    def class_of(self, function: FunctionType) -> type | None:
        """That in whose body it was defined."""
        owner = function.__qualname__.rpartition(".")[0]
        if not owner:
            return None
        return self._classes_by_name.get((str(function.__globals__.get("__name__")), owner))

    @cached_property
    def _classes_by_name(self) -> dict[tuple[str, str], type]:
        return {(module_of(cls), qualified_name(cls)): cls for cls in self.classes}

    def _find_functions(self) -> list[FunctionType]:
        own, functions = self._own, self._heap.exactly(FunctionType)
        files = [it.__code__.co_filename for it in functions]
        found = [*compress(functions, map(own.has_file, files))]
        # The app may have made some by `exec`. Libraries that write methods put no state in them.
        written = compress(functions, map("<string>".__eq__, files))
        made = (it for it in written if it.__qualname__ == it.__name__)
        return found + [it for it in made if own.has_namespace(it.__globals__)]

    def _look_through_modules(self) -> None:
        own, roles = set(map(id, (*self.functions, *self.classes))), self._roles
        entries = [
            (namespace, name, value)
            for namespace in list(self._own.namespaces.values())
            for name, value in list(namespace.items())
            if id(value) not in own or name not in roles
            if name[:2] != "__"
        ]
        self.globals += [
            (namespace, name) for namespace, name, value in entries if not callable(value)
        ]
        # Most modules import the same few things.
        for _, name, value in {(it[1], id(it[2])): it for it in entries}.values():
            self._add_role(Role.OWN if id(value) in own else self._role_of(name, value), (name,))

    def _look_through_classes(self) -> None:
        # Most classes have the same few attributes.
        distinct: dict[tuple[str, int], Any] = {}
        for cls in self.classes:
            for name, value in class_namespace(cls).copy().items():
                if (kind := id(type(value))) not in _PLAIN_IN_A_CLASS:
                    distinct[name, kind] = value
                    if kind in _CONTAINERS and name[:2] != "__":
                        self.members.append((cls, name))
        for (name, _), value in distinct.items():
            if name[:2] != "__" and not self._members.is_descriptor(value):
                role = self._role_of(name, value)
                holds_data = bool(role & (Role.HOLDER | Role.NESTED))
                self._add_role(role & Role.NOTABLE | Role.MEMBER * holds_data, (name,))

    def _add_instances(self, cls: type) -> None:
        if any(module_of(base).startswith(libraries.PROTOTYPES) for base in bases_of(cls)):
            return
        sample = self._heap.exactly(cls)[:_INSTANCES_SAMPLED]
        for base in bases_of(cls):
            if len(others := self.instances.setdefault(id(base), [])) < 4 * _INSTANCES_SAMPLED:
                others += sample
        for instance in sample:
            for name, value in list(namespace_of(instance).items()):
                if type(name) is str:
                    self.members.append((instance, name))
                    role = self._role_of(name, value)
                    self._add_role(role & Role.NOTABLE * (value is not None), (name,))

    def _role_of(self, name: str, value: Any) -> int:
        cls, members = type(value), self._members
        if id(cls) in CONSTANT_TYPES:
            return 0
        if cls is FunctionType or cls is BuiltinFunctionType or cls is ModuleType:
            module = vars(value).get("__name__") if cls is ModuleType else value.__module__
            is_notable = (
                (type(module) is str and module.startswith(libraries.PLOTTERS))
                or self._evaluator.known_name(value) in _NOTABLE_CALLS
                or (cls is BuiltinFunctionType and value.__name__ in libraries.MUTATORS)
            )
            is_own = self._evaluator.own_function(value) is not None
            return Role.NOTABLE * is_notable | Role.OWN * is_own
        if is_lazy_import(value):
            # The app's own module is then read, like one that a function imports.
            members.live(value, name)
        if cls is MethodType or cls is MethodWrapperType or is_lazy_import(value):
            return Role.NOTABLE | Role.OWN | Role.NESTED
        if is_a(value, type):
            return Role.NOTABLE * (not members.lineage(value).isdisjoint(libraries.CLASSES))
        if value is None:
            return Role.NOTABLE | Role.NESTED
        lineage = members.lineage(cls)
        if not lineage.isdisjoint(libraries.LOCKS):
            self.locks.add(name)
        if not lineage.isdisjoint((*libraries.THREAD_BOUND, *libraries.MUTATORS_OF)):
            return Role.NOTABLE | Role.NESTED
        if members.live(value, name) == [REQUEST]:
            return Role.TRANSIENT
        if "functools._lru_cache_wrapper" in lineage:
            self.caches.append(value)
        if (elements := elements_of(value, 1000)) is not None:
            if elements and "collections.defaultdict" not in lineage and _are_constants(elements):
                return 0 if cls is tuple else Role.HOLDER
            return Role.NESTED
        is_client = self._own.library_of(cls) in libraries.OUTSIDE_THE_PROCESS
        if is_client and lineage.isdisjoint(libraries.HOLDERS) and not self._own.has_class(cls):
            return 0
        return Role.NESTED | Role.OWN * callable(value)


def _are_constants(values: Iterable[Any]) -> bool:
    return all(
        id(type(it)) in CONSTANT_TYPES or it is None or (type(it) is tuple and _are_constants(it))
        for it in values
    )


def _last_names(*names: str) -> list[str]:
    return [name.rpartition(".")[2] for name in names]
