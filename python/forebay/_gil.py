"""Whether threads run in parallel, and which import has put an end to that."""

import sys
from collections.abc import Callable
from functools import wraps
from importlib.machinery import ExtensionFileLoader
from typing import Any

_is_gil_enabled: Callable[[], bool] = getattr(sys, "_is_gil_enabled", lambda: True)

# Before any of the app is imported.
STARTS_OFF = not _is_gil_enabled()


class Gil:
    """Free-threaded Python turns it on for good when it loads an extension that may need it."""

    def __init__(self) -> None:
        # The module that has turned it on.
        self.needed_by: str | None = None
        self.on_enabled: Callable[[], None] = lambda: None
        self._loading: set[object] = set()

    @property
    def is_off(self) -> bool:
        return STARTS_OFF and self.needed_by is None

    def watch(self) -> None:
        """Python's own warning is often filtered out."""
        for name in ("create_module", "exec_module") * STARTS_OFF:
            setattr(ExtensionFileLoader, name, self._watched(getattr(ExtensionFileLoader, name)))

    def _watched(self, step: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(step)
        def load(loader: ExtensionFileLoader, subject: object) -> Any:
            key = object()
            # An extension that imports others mostly does so in the second step.
            if step.__name__ == "create_module":
                self._loading.add(key)
            try:
                return step(loader, subject)
            finally:
                self._loading.discard(key)
                # It is also on while any is being created, which may end or begin meanwhile.
                if self.is_off and _is_gil_enabled() and not self._loading and _is_gil_enabled():
                    self.needed_by = loader.name
                    self.on_enabled()

        return load


gil = Gil()
