"""Acts on a top-level module once the app has imported it, if it ever does."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, cast

_actions: dict[str, list[Callable[[], None]]] = {}


def after_import(module: str, action: Callable[[], None]) -> None:
    if module in sys.modules:
        return action()
    if not _actions:
        # Behind the hooks of tracers, so that no action undoes what they patch.
        finders = sys.meta_path
        finders.insert(finders.index(PathFinder) if PathFinder in finders else 0, _Finder())
    return _actions.setdefault(module, []).append(action)


class _Finder:
    def __init__(self) -> None:
        # Another finder may start the search again. The import lock keeps other threads out.
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _actions or name in self._finding:
            return None
        self._finding.add(name)
        try:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :]
            specs = (it.find_spec(name, path, target) for it in later if hasattr(it, "find_spec"))
            spec: Any = next(filter(None, specs), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, _actions[name])
        return cast("ModuleSpec | None", spec)


class _Loader:
    """Stands in for a loader, which other modules may share, until the module runs."""

    def __init__(self, loader: Any, actions: list[Callable[[], None]]) -> None:
        self._loader, self._actions = loader, actions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        if module.__loader__ is self:
            module.__loader__ = self._loader
        if module.__spec__.loader is self:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for action in self._actions:
            action()
