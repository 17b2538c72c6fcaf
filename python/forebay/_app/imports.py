"""Acts on a module of the standard library once the app has imported it, if it ever does."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_actions: dict[str, list[Callable[[], None]]] = {}


def after_import(module: str, action: Callable[[], None]) -> None:
    if module in sys.modules:
        return action()
    _actions.setdefault(module, []).append(action)
    return sys.meta_path.insert(0, _AfterImport())


class _AfterImport:
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name not in _actions or (spec := PathFinder.find_spec(name)) is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            for action in _actions[name]:
                action()

        loader.exec_module = execute_and_act
        return spec
