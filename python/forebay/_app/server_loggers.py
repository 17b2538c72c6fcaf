"""The loggers that gunicorn and uvicorn set up, and that many apps write to or take handlers from.

A command line need not show which server it was written for, so every app gets them.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_FORMAT = "%(levelname)s: %(message)s"
# As in uvicorn, `uvicorn.error` has only a level, and uses its parent's handler.
_WITH_HANDLERS = ("gunicorn.error", "uvicorn", "uvicorn.access")
_NAMES = (*_WITH_HANDLERS, "uvicorn.error")

_lent: list[object] = []


def lend_server_loggers(level: str) -> None:
    if "logging" in sys.modules:
        _lend(level)
    else:
        # Importing it for an app that has no use for it would slow the start.
        sys.meta_path.insert(0, _AfterImport("logging", lambda: _lend(level)))


def take_back_server_loggers() -> None:
    """For a logging configuration, which takes the place of the server's own."""
    import logging

    for logger in map(logging.getLogger, _NAMES):
        if all(handler in _lent for handler in logger.handlers):
            logger.handlers.clear()
            logger.setLevel(logging.NOTSET)
            logger.propagate = True


def _lend(level: str) -> None:
    import logging

    for logger in map(logging.getLogger, _NAMES):
        if logger.handlers:
            continue
        logger.setLevel(level.upper())
        if logger.name in _WITH_HANDLERS:
            _lent.append(handler := logging.StreamHandler())
            handler.setFormatter(logging.Formatter(_FORMAT))
            logger.addHandler(handler)
            logger.propagate = False


class _AfterImport:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name != self._name or (spec := PathFinder.find_spec(name)) is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            self._action()

        loader.exec_module = execute_and_act
        return spec
