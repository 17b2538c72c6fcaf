"""Follows release symlinks once for each generation, so that all its processes run one release."""

import os
import re
import site
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from forebay._native import LINUX_CALLS
from forebay._procfs import first_variable
from forebay._settings import Settings
from forebay._settings.app_spec import parse_app_spec
from forebay._settings.model import Mount
from forebay._settings.mounts import with_mounts_checked
from forebay._settings.paths import is_under, working_directory
from forebay._supervisor.launch.links import find_links, pin

# Read now, as it cannot be after `--user`.
_FIRST_PYTHONPATH = first_variable("PYTHONPATH")


class Release(NamedTuple):
    """No path in it has a symlink that a deploy could move."""

    settings: Settings
    executable: str
    path: tuple[str, ...]
    # A wrapper's `sitecustomize` may import some of the app before any code of forebay's runs.
    # So an interpreter starts with this `PYTHONPATH`, and in this directory unless it is None.
    startup_path: tuple[str, ...]
    startup_directory: str | None
    # The app's own, and the symlinks on the way to its code, each with where it led.
    directory: str
    links: Mapping[str, str]


class Releases:
    """Construct it at the start, while the links still lead to where the server began."""

    def __init__(self, settings: Settings) -> None:
        self._directory = working_directory()
        named = (self._directory, settings.chdir or self._directory, *settings.pythonpath)
        links = {os.path.realpath(path): path for path in named if os.path.realpath(path) != path}
        self._links = sorted(links.items(), reverse=True)
        self._path = [os.path.realpath(entry) for entry in sys.path]
        self._startup_path = [
            os.path.realpath(entry) if os.path.isabs(entry) else entry for entry in _pythonpath()
        ]
        self._start = os.path.realpath(self._directory)
        self._prefixes = [os.path.realpath(path) for path in (sys.prefix, sys.base_prefix)]
        self._bin = os.path.realpath(os.path.dirname(sys.executable))

    def latest(self, settings: Settings) -> Release:
        named = self.respell(settings.chdir or self._directory)
        directory = os.path.realpath(named)
        spec = parse_app_spec(settings.app)
        script = [os.path.dirname(os.path.join(named, spec.module))] if spec.is_file else []
        links = find_links([named, self.start_directory, *settings.pythonpath, *script])
        pinned = settings._replace(
            app=_pin_file(settings.app, directory),
            chdir=directory if settings.chdir or not _is_here(directory) else None,
            pythonpath=tuple(map(self._follow, settings.pythonpath)),
        )
        # The interpreter itself is a link out of its environment, and must be run by that name.
        scripts, name = self._follow(self._bin), os.path.basename(sys.executable)
        is_same = scripts == self._bin == os.path.realpath(os.path.dirname(sys.executable))
        executable = sys.executable if is_same else os.path.join(scripts, name)
        start = self._follow(self._start)
        return Release(
            pinned,
            executable,
            tuple(map(self._follow, self._path)),
            tuple(self._follow(it) if os.path.isabs(it) else it for it in self._startup_path),
            None if _is_here(start) else start,
            directory,
            links,
        )

    def with_settings(self, release: Release, settings: Settings) -> Release:
        """The same code. Its files stay in it too, wherever the links lead by now.

        Raises `SettingsError` if it lacks any of them.
        """

        def pinned(mounts: Sequence[Mount]) -> tuple[Mount, ...]:
            return tuple(
                it | {"directory": pin(self.respell(it["directory"]), release.links)}
                for it in mounts
            )

        old = release.settings
        settings = settings._replace(app=old.app, chdir=old.chdir, pythonpath=old.pythonpath)
        static, internal = pinned(settings.static), pinned(settings.internal)
        settings = with_mounts_checked(settings._replace(static=static, internal=internal))
        return release._replace(settings=settings)

    @property
    def start_directory(self) -> str:
        return self.respell(self._directory)

    def respell(self, text: str, also: Release | None = None) -> str:
        """Name what is in the first release by the link that led there, in a path or in JSON."""
        others = [(target, link) for link, target in also.links.items()] if also else []
        for first, link in [*self._links, *sorted(others, reverse=True)]:
            pattern = rf'(?<![^":]){re.escape(first)}(?![^/"])'
            text = re.sub(pattern, link.replace("\\", r"\\"), text)
        return text

    def _follow(self, path: str) -> str:
        """Return what stands in the latest release where `path` stood in the first."""
        for first, link in self._links:
            if is_under(path, first):
                moved = link + path.removeprefix(first)
                # A release need not bring an environment of its own.
                is_pythons = any(is_under(path, prefix) for prefix in self._prefixes)
                return os.path.realpath(path if is_pythons and not os.path.exists(moved) else moved)
        return os.path.realpath(path)


def _pythonpath() -> list[str]:
    """With what a wrapper has taken out since the start, to keep it from the app's children."""
    first, now = (
        text.split(os.pathsep) if text else []
        for text in (_FIRST_PYTHONPATH or _wrappers_directory(), os.environ.get("PYTHONPATH"))
    )
    return [entry for entry in first if entry not in now] + now


def _wrappers_directory() -> str | None:
    """Without /proc, the one entry that is known to have been there: that of `sitecustomize`."""
    file = getattr(sys.modules.get("sitecustomize"), "__file__", None)
    if LINUX_CALLS or not file:
        return None
    directory: str = os.path.dirname(file)
    usual = (os.path.dirname(os.__file__), site.getusersitepackages(), *site.getsitepackages())
    return None if directory in usual else directory


def _pin_file(app: str, directory: str) -> str:
    spec = parse_app_spec(app)
    parent, name = os.path.split(os.path.join(directory, spec.module))
    if not spec.is_file or os.path.realpath(parent) == os.path.normpath(parent):
        return app
    return os.path.join(os.path.realpath(parent), name) + app.removeprefix(spec.module)


def _is_here(directory: str) -> bool:
    with suppress(OSError):
        return os.getcwd() == directory
    return False
