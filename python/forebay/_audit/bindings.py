"""What frameworks will pass to the app's functions, besides the request."""

from collections.abc import Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any

from forebay._audit.evaluator import Evaluator
from forebay._audit.expressions import parameters_of
from forebay._audit.heap import Heap
from forebay._audit.refs import Ref, is_data
from forebay._introspect import is_a, items_of, namespace_of, stored

_VIEW_ARGUMENTS = ("class_args", "class_kwargs", "initkwargs")
_LITESTAR_LAYERS = (
    "litestar.router.Router",
    "litestar.controller.Controller",
    "litestar.handlers.base.BaseRouteHandler",
)


class Bindings:
    def __init__(self, heap: Heap, evaluator: Evaluator) -> None:
        self._members = evaluator.members
        self._evaluator = evaluator
        # By the identity of a function's code, and then by parameter.
        self._values: dict[int, dict[str, list[Ref]]] = {}
        self._providers: dict[int, dict[str, Any]] = {}
        self._provisions: dict[int, list[Ref]] = {}
        # The attributes that a view's class is given.
        self.attributes: list[tuple[type, str, list[Ref]]] = []
        # Every container that is passed so, with its name.
        self.containers: list[tuple[str, Any]] = []

        for each in heap.exactly(partial):
            self._add_call(each.func, each.args, each.keywords)
        for view in heap.exactly(FunctionType):
            if view.__closure__ and view.__code__.co_name == "view":
                self._add_view(view)
        self._add_fastapi(heap)
        self._by_name = {
            name: stored(provider, "dependency", provider)
            for layer in heap.instances(*_LITESTAR_LAYERS)
            for name, provider in items_of(stored(layer, "dependencies"))
        }

    def of(self, function: FunctionType) -> dict[str, list[Ref]]:
        code = function.__code__
        values = self._values.get(id(code), {})
        providers = self._providers.get(id(code), {})
        if self._by_name:
            names = self._by_name.keys() & parameters_of(code)
            providers = providers | {name: self._by_name[name] for name in names}
        if not providers:
            return values
        return values | {name: self._provided_by(it) for name, it in providers.items()}

    def _provided_by(self, provider: Any) -> list[Ref]:
        if (refs := self._provisions.get(id(provider))) is None:
            callees = self._members.live(provider, "a dependency")
            refs = [it for ref in callees for it in self._evaluator.result(ref)]
            self._provisions[id(provider)] = refs
        return refs

    def _add_fastapi(self, heap: Heap) -> None:
        overrides = {
            id(usual): other
            for app in heap.instances("fastapi.applications.FastAPI")
            for usual, other in items_of(stored(app, "dependency_overrides"))
        }
        for dependant in heap.instances("fastapi.dependencies.models.Dependant"):
            if not (dependencies := stored(dependant, "dependencies")):
                continue
            call = stored(dependant, "call")
            function = self._evaluator.own_function(namespace_of(call).get("__init__", call))
            for each in dependencies:
                if function and (name := stored(each, "name")):
                    provider = stored(each, "call")
                    providers = self._providers.setdefault(id(function.__code__), {})
                    providers[name] = overrides.get(id(provider), provider)

    def _add_view(self, view: FunctionType) -> None:
        """Flask's and Django's `as_view` keep the arguments for each request's instance."""
        if (cls := vars(view).get("view_class")) is None:
            return
        cells = zip(view.__code__.co_freevars, view.__closure__ or (), strict=True)
        given = {name: cell.cell_contents for name, cell in cells if name in _VIEW_ARGUMENTS}
        if not (any(given.values()) and is_a(cls, type) and self._evaluator.own.has_class(cls)):
            return
        keywords = given.get("class_kwargs") or given.get("initkwargs") or {}
        self._add_call(cls, given.get("class_args", ()), keywords)
        for name, value in keywords.items():
            self.attributes.append((cls, name, self._members.live(value, name)))
            self.containers.append((name, value))

    def _add_call(self, callee: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        if not (is_a(callee, type) or self._evaluator.own_function(callee)):
            return
        given = [*((None, it) for it in arguments), *keywords.items()]
        passed = [(key, self._members.live(it, key or "an argument")) for key, it in given]
        for ref in self._members.live(callee, ""):
            if scope := self._evaluator.enter(ref, passed):
                for name, refs in scope.variables.items():
                    if data := [it.named(name) for it in refs if is_data(it)]:
                        self._values.setdefault(id(scope.code), {})[name] = data
                        self.containers += [(name, it.value) for it in data]
