"""Which of the app's files a reload must watch, and read afresh."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from types import ModuleType
from typing import Any

from forebay._stacks.frames import FOREBAY, STDLIB

_LIBRARIES = (*STDLIB, FOREBAY.removesuffix(os.sep))


def imported_sources(error_text: str = "") -> list[str]:
    """A module that failed is no longer listed, so the files in its traceback count too."""
    # A lazy module would load itself if asked in the usual way.
    paths = [
        object.__getattribute__(module, "__dict__").get("__file__")
        for module in list(sys.modules.values())
        if issubclass(type(module), ModuleType)
    ]
    paths += [part.partition('"')[0] for part in error_text.split('File "')[1:]]
    return [path for path in paths if isinstance(path, str) and _is_the_apps(path)]


def _is_the_apps(path: str) -> bool:
    is_installed = path.startswith(_LIBRARIES) or f"-packages{os.sep}" in path
    return path.endswith(".py") and os.path.isabs(path) and not is_installed


def distrust_older_bytecode(edited_since: float) -> None:
    """From now on, drop a cache that is older than a source edited since then.

    Python trusts its cache if the source has the same size and the same time in whole seconds, and
    a quick edit before a reload can have both.
    """
    path_stats = SourceFileLoader.path_stats

    def check_then_stat(loader: SourceFileLoader, path: str) -> Mapping[str, Any]:
        stats = path_stats(loader, path)
        if stats["mtime"] >= edited_since:
            with suppress(OSError, NotImplementedError):
                if os.stat(cache := cache_from_source(path)).st_mtime <= stats["mtime"]:
                    os.unlink(cache)
        return stats

    SourceFileLoader.path_stats = check_then_stat  # type: ignore[assignment,method-assign]
