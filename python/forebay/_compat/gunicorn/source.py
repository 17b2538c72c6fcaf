"""What a command line, a variable or a file says, in the other server's own terms."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from forebay._compat.translation import Translation
from forebay._settings.paths import absolute


class Setting(NamedTuple):
    name: str  # A key of `names.GUNICORN` or `names.UVICORN`.
    value: Any
    origin: str


class Source:
    def __init__(self, path: str = "") -> None:
        self.path = path  # Only a file has one.
        self.settings: dict[str, Setting] = {}
        # forebay's own --timeout is among the arguments, in the only form that gunicorn takes.
        self.has_bare_timeout = False
        # Of a file: its top-level calls with their places, what it put in `os.environ` and on
        # `sys.path`, and a function that readies some of its values for the app's processes.
        self.calls: list[tuple[str, str]] = []
        self.variables: dict[str, str] = {}
        self.import_paths: list[str] = []
        self.pack: Callable[[dict[str, Any]], tuple[str, list[str]]] | None = None


class Translated(Translation):
    """It keeps its source, which may mean something else beside the other sources."""

    def __init__(self, source: Source, server: str = "") -> None:
        super().__init__(server, source.path)
        self.source = source


def changes_since(
    environ: Mapping[str, str], path: Sequence[str]
) -> tuple[dict[str, str], list[str]]:
    """What a file's code has put in `os.environ` and on `sys.path`."""
    variables = {name: it for name, it in os.environ.items() if environ.get(name) != it}
    added = (absolute(os.fspath(it)) for it in sys.path if it not in path)
    return variables, list(dict.fromkeys(added))
