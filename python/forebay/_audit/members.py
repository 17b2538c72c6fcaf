"""From an object to its attributes and elements, live or yet to be assigned."""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from forebay._audit import libraries
from forebay._audit.expressions import Effects, is_new_instance, name_of
from forebay._audit.own_code import Namespace, OwnCode
from forebay._audit.refs import REQUEST, Ref
from forebay._introspect import (
    ABSENT,
    bases_of,
    class_attribute,
    class_name,
    elements_of,
    find_loaded,
    is_a,
    is_lazy_import,
    is_standard,
    lazy_import_of,
    lineage,
    module_of,
    namespace_of,
    package_of,
    stored,
)

CONSTANT_TYPES = frozenset(map(id, (str, int, float, bool, bytes, complex, frozenset, range)))
# An expression stands for no more objects than this, of which lasting ones are kept first.
_MOST_REFS = 12


class Slots:
    """What the code assigns to names that have no live value, such as a lazy client."""

    def __init__(self) -> None:
        self._refs: dict[Hashable, dict[Hashable, Ref]] = {}
        self._readers: dict[Hashable, set[int]] = {}
        # The number of the function that is being read, and of those to be read again.
        self.reader = 0
        self.reads = 0
        self.outdated: set[int] = set()

    def get(self, slot: Hashable) -> list[Ref]:
        self._readers.setdefault(slot, set()).add(self.reader)
        self.reads += 1
        return list(self._refs.get(slot, {}).values())

    def add(self, slot: Hashable, refs: Iterable[Ref]) -> None:
        known = self._refs.setdefault(slot, {})
        before = len(known)
        for ref in refs:
            if len(known) < _MOST_REFS and ref is not REQUEST:
                known.setdefault(ref.key, ref)
        if len(known) > before:
            self.outdated |= self._readers.get(slot, set())


class Members:
    def __init__(
        self, own: OwnCode, effects: Effects, apps: list[Any], lifespan_state: dict[str, Any]
    ) -> None:
        self.slots = Slots()
        # An instance of one of the app's classes turns out to last, although none is live yet.
        self.on_lasting: Callable[[Ref], None] = lambda _: None
        self._own = own
        self._effects = effects
        self._descriptors: dict[int, bool] = {}
        self._singletons: dict[int, bool] = {}
        self._lineages: dict[int, frozenset[str]] = {}
        self._current_apps = {
            id(it) for it in map(find_loaded, libraries.CURRENT_APP) if it is not None
        }
        self._cache = find_loaded("django.core.cache.cache")
        self.apps = [Ref(app, type(app), "app", lasts=True) for app in apps]
        # Each request has a copy, whose values are shared.
        self._state = Ref(lifespan_state, None, "the lifespan's state")

    def lineage(self, cls: type | None) -> frozenset[str]:
        if (found := self._lineages.get(id(cls))) is None:
            found = self._lineages[id(cls)] = frozenset(lineage(cls) if cls is not None else ())
        return found

    def is_descriptor(self, value: object) -> bool:
        if (known := self._descriptors.get(id(cls := type(value)))) is None:
            known = self._descriptors[id(cls)] = class_attribute(cls, "__get__")[1] is not ABSENT
        return known

    def is_singleton(self, cls: type) -> bool:
        """Whether making one gives an object that was made before, or one with its attributes."""
        if (known := self._singletons.get(id(cls))) is None:
            makers = (
                class_attribute(cls, "__new__")[1],
                class_attribute(type(cls), "__call__")[1],
                class_attribute(cls, "__init__")[1],
            )
            functions = (it.__func__ if type(it) is staticmethod else it for it in makers)
            known = self._singletons[id(cls)] = any(map(self.keeps_instance, functions))
        return known

    def keeps_instance(self, function: Any) -> bool:
        if type(function) is not FunctionType:
            return False
        code = function.__code__
        maker = "__dict__" if code.co_name == "__init__" else code.co_name
        return (
            maker in code.co_names
            and self._own.has_file(code.co_filename)
            and any(
                is_new_instance(value) or (name_of(place) == "__dict__" and value[0] == "attr")
                for place, value in self._effects.assignments_in(code)
                if place[0] != "variable"
            )
        )

    def live(self, value: Any, name: str, library: str = "") -> list[Ref]:
        cls = type(value)
        if value is None or id(cls) in CONSTANT_TYPES:
            return []
        if is_lazy_import(value):
            return self._imported_by(value)
        if id(value) in self._current_apps:
            return self.apps
        if not libraries.REQUEST_LOCAL.isdisjoint(self.lineage(cls)) and value is not self._cache:
            return [REQUEST]
        ref = Ref(value, cls, name, True, library)
        if cls is MethodType or cls is BuiltinFunctionType or cls is MethodWrapperType:
            owner = value.__self__
            if not is_a(owner, ModuleType):
                ref.receiver = next(iter(self.live(owner, name, library)), None)
                ref.member = _method_name(value)
        return [ref]

    def _imported_by(self, lazy: object) -> list[Ref]:
        source, taken = lazy_import_of(lazy)
        if type(source) is not str:
            return [ref for it in self._imported_by(source) for ref in self._attribute(it, taken)]
        module = self.module(source)
        return [module if taken else self.module(package_of(source))]

    def module(self, name: str) -> Ref:
        if (module := sys.modules.get(name)) is not None:
            return Ref(module, type(module), name, lasts=True)
        if (namespace := self._own.find(name)) is not None:
            return Ref(namespace, ModuleType, name, lasts=True)
        return Ref(ABSENT, ModuleType, name, True, package_of(name))

    def global_named(self, namespace: Namespace, name: str) -> list[Ref]:
        if (value := namespace.get(name)) is not None:
            return self.live(value, name)
        if assigned := self._assigned((id(namespace), name), name):
            return assigned
        builtin = vars(sys.modules["builtins"]).get(name)
        if name not in namespace and builtin is not None:
            return self.live(builtin, name, "builtins")
        return [Ref(name=name, lasts=True)]

    def slot_of(self, holder: Ref, name: str) -> Hashable:
        if (namespace := self._module_namespace(holder)) is not None:
            return id(namespace), name
        if is_a(holder.value, type):
            return id(holder.value), name
        if self._own.has_class(holder.cls):
            return id(holder.cls), name
        if self.is_of_request(holder):
            return id(REQUEST), name
        return holder.name if holder.value is ABSENT else id(holder.value), name

    def attribute(self, holder: Ref, name: str) -> list[Ref]:
        if holder is REQUEST:
            return self._of_request(name)
        if holder is self._state:
            shared = self.live(holder.value.get(name), f"{name}, of {holder.name}")
            return shared or self._of_request(name)
        if name == "__class__" and holder.cls is not None:
            return self.live(holder.cls, class_name(holder.cls))
        if name == "__dict__" and holder.lasts:
            return [Ref(ABSENT, dict, holder.name, True, holder.library)]
        found = []
        for ref in self._attribute(holder, name):
            if ref is not REQUEST and ref.receiver is None:
                ref = ref.named(ref.name)
                ref.receiver, ref.member = holder, name
            found.append(ref)
        return found

    def elements(self, holder: Ref, key: Any = ABSENT) -> list[Ref]:
        """`key` is given if it is a constant."""
        if holder is REQUEST:
            return self._of_request(key) if type(key) is str else [REQUEST]
        if holder is self._state:
            return self.attribute(holder, key) if type(key) is str else []
        if holder.original and type(key) is str and is_a(source := holder.original.value, dict):
            return self.live(dict.get(source, key), holder.original.name)
        if holder.contents and not holder.lasts:
            if type(key) is int and 1 < len(holder.contents) > key >= 0:
                return list(holder.contents[key])
            return [ref for refs in holder.contents for ref in refs]
        if not holder.lasts or holder.cls is ModuleType or is_a(holder.value, type):
            return []
        value, library = holder.value, self.library_within(holder)
        if holder.value is find_loaded("django.core.cache.caches"):
            return self.live(self._cache, holder.name)
        assigned = []
        if type(key) is str:
            assigned = self._assigned(self.slot_of(holder, key), holder.name)
            if is_a(value, dict) and (element := dict.get(value, key)) is not None:
                return self.live(element, holder.name, library)
        if (elements := elements_of(value)) and not is_a(value, defaultdict):
            refs = (ref for it in elements for ref in self.live(it, holder.name, library))
            return assigned + list({id(ref.cls): ref for ref in refs}.values())
        if type(key) is str and self.lineage(holder.cls) & libraries.HOLDERS:
            return self.attribute(holder, key)
        return assigned or [Ref(name=holder.name, lasts=True, library=library)]

    def library_within(self, holder: Ref) -> str:
        """The package that the holder's members belong to, or nothing if they are the app's."""
        cls = holder.value if is_a(holder.value, type) else holder.cls
        if cls is ModuleType:
            name, own = self._module_name(holder), self._own.namespaces
            return "" if holder.name in own or name in own else package_of(name)
        if self._own.has_class(cls) or self.lineage(cls) & libraries.HOLDERS:
            return ""
        if holder.library or cls is None:
            return holder.library
        package = package_of(module_of(cls))
        is_plain = package in ("builtins", "collections") or "builtins.dict" in self.lineage(cls)
        return "" if is_plain else package

    def _attribute(self, holder: Ref, name: str) -> list[Ref]:
        library, label = self.library_within(holder), f"{holder.name}.{name}".lstrip(".")
        if (namespace := self._module_namespace(holder)) is not None:
            submodule = f"{namespace.get('__name__')}.{name}"
            if name not in namespace and (submodule in sys.modules or self._own.find(submodule)):
                return [self.module(submodule)]
            if not library:
                return self.global_named(namespace, name)
            if name in namespace:
                return self.live(namespace[name], label, library)
            # It may be loaded on first use, and is then known only by its full name.
            label = f"{self._module_name(holder)}.{name}"
        is_instance = holder.value is not ABSENT and not is_a(holder.value, type)
        if is_instance and (value := self._stored(holder, name)) is not None:
            return self.live(value, label, library)

        cls = holder.value if is_a(holder.value, type) else holder.cls
        definer, value = (None, ABSENT) if cls is None else class_attribute(cls, name)
        is_own = self._own.has_class(definer)
        if type(value) is classmethod or type(value) is staticmethod:
            value = value.__func__
        is_method = self.is_descriptor(value)
        if is_method and (callable(value) or (is_own and is_property(value))):
            return [Ref(value, type(value), label, True, "" if is_own else library)]
        is_constant = id(type(value)) in CONSTANT_TYPES
        assigned = self.slots.get(self.slot_of(holder, name))
        if holder.lasts:
            assigned = [self._keep(ref, label) for ref in assigned]
        elif cls is not None and is_own and not is_constant and self._assigns(cls, name):
            return assigned
        if definer is not None and value is not None and not is_method and (is_own or holder.lasts):
            inherited = "" if is_own else package_of(module_of(definer))
            return assigned + self.live(value, f"{class_name(definer)}.{name}", inherited)
        if not holder.lasts or assigned:
            return assigned
        # A library's descriptor, such as a model's manager, gives something of the library's.
        inherited = package_of(module_of(type(value))) if is_method else ""
        library = library or ("" if is_standard(inherited) else inherited)
        return [Ref(name=label, lasts=True, library=library)]

    def _assigns(self, cls: type, name: str) -> bool:
        """Whether a method gives each instance its own, which hides the class's."""
        codes = (
            it.__code__
            for base in bases_of(cls)
            for it in namespace_of(base).values()
            if type(it) is FunctionType
        )
        return any(
            kind == "set" and place[0] == "attr" and place[1][0] == "variable" and place[2] == name
            for code in codes
            if name in code.co_names
            for kind, _, place, _ in self._effects.all_of(code)
        )

    def _stored(self, holder: Ref, name: str) -> Any:
        value = holder.value
        if (found := stored(value, name)) is None and self.lineage(holder.cls) & libraries.HOLDERS:
            for inner in map(partial(stored, value), libraries.HELD_IN):
                namespace = inner if type(inner) is dict else namespace_of(inner)
                if (found := namespace.get(name)) is not None:
                    break
        return found

    def is_of_request(self, holder: Ref) -> bool:
        return holder is REQUEST or holder is self._state

    def _of_request(self, name: str) -> list[Ref]:
        if name in ("app", "registry") and self.apps:
            return self.apps
        if name == "state" and self._state.value:
            return [self._state]
        return [*self.slots.get(self.slot_of(REQUEST, name)), REQUEST]

    def _assigned(self, slot: Hashable, name: str) -> list[Ref]:
        return [self._keep(ref, name) for ref in self.slots.get(slot)]

    def _keep(self, ref: Ref, name: str) -> Ref:
        self.on_lasting(kept := ref.kept_as(name))
        return kept

    def _module_namespace(self, ref: Ref) -> Namespace | None:
        if ref.cls is ModuleType and type(ref.value) is dict:
            return ref.value
        namespace = namespace_of(ref.value) if is_a(ref.value, ModuleType) else None
        return namespace if type(namespace) is dict else None

    def _module_name(self, ref: Ref) -> str:
        return str((self._module_namespace(ref) or {}).get("__name__", ref.name))


def is_property(value: object) -> bool:
    return type(value) is property or class_name(type(value)) == "cached_property"


def likeliest(refs: list[Ref]) -> list[Ref]:
    if len(refs) <= _MOST_REFS:
        return refs
    distinct = {ref.key: ref for ref in refs}.values()
    return sorted(distinct, key=lambda ref: not ref.lasts)[:_MOST_REFS]


def _method_name(method: Any) -> str:
    is_readable = type(method) is not MethodType or type(method.__func__) is FunctionType
    return method.__name__ if is_readable else ""
