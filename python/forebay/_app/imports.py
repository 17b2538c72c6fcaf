"""Acts on a top-level module once the app has imported it, if it ever does."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_actions: dict[str, list[Callable[[], None]]] = {}


def after_import(module: str, action: Callable[[], None]) -> None:
    if module in sys.modules:
        return action()
    if not _actions:
        sys.meta_path.insert(0, _AfterImport())
    return _actions.setdefault(module, []).append(action)


class _AfterImport:
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name not in _actions or (spec := PathFinder.find_spec(name)) is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            # A zip file has one loader for all its modules.
            for action in _actions[name] if module.__name__ == name else ():
                action()

        loader.exec_module = execute_and_act
        return spec
