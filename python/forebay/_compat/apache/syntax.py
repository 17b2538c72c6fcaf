"""Apache's files as a tree, with variables, conditions and includes dealt with."""

import glob
import operator
import os
import re
from collections.abc import Iterator, Mapping

from forebay._compat.apache.directive import Directive
from forebay._compat.translation import Translation
from forebay._errors import SettingsError
from forebay._settings.paths import absolute
from forebay._settings.text_file import read_any_text, refuse_leftover

_DEEPEST = 64
_VERSION = (2, 4, 99)
_COMPARISONS = {
    **dict.fromkeys(("=", "=="), operator.eq),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CONDITIONS = ("<ifmodule", "<ifdefine", "<ifversion", "<iffile", "<ifdirective", "<ifsection")
# Debian's start-up script sets these, so its files rely on them.
_DEBIAN_VARIABLES = {
    "APACHE_RUN_USER": "www-data",
    "APACHE_RUN_GROUP": "www-data",
    "APACHE_PID_FILE": "/var/run/apache2/apache2.pid",
    "APACHE_RUN_DIR": "/var/run/apache2",
    "APACHE_LOCK_DIR": "/var/lock/apache2",
    "APACHE_LOG_DIR": "/var/log/apache2",
}


class Parser:
    def __init__(self, translation: Translation, environ: Mapping[str, str]) -> None:
        self._translation = translation
        self._environ = environ
        self._defined: dict[str, str | None] = {}
        self._open_files: list[str] = []
        # Sections whose condition was taken to be false, though it may hold on the real server.
        self.skipped: list[Directive] = []
        self.from_environment: set[str] = set()
        self.root = os.path.dirname(absolute(translation.path))
        if re.fullmatch(r"conf(\.d)?|\w+-(available|enabled)", os.path.basename(self.root)):
            self.root = os.path.dirname(self.root)

    def read(self) -> list[Directive]:
        try:
            return self._read(self._translation.path, depth=0)
        except OSError as error:
            raise SettingsError(f"cannot read {error.filename}: {error.strerror}") from None

    def _read(self, path: str, depth: int) -> list[Directive]:
        written = _nest(_directives(path))
        self._open_files.append(os.path.realpath(path))
        expanded = self._expand(written, depth)
        self._open_files.pop()
        return expanded

    def _expand(self, written: list[Directive], depth: int) -> list[Directive]:
        expanded = []
        for source in written:
            if depth > _DEEPEST:
                raise SettingsError(f"{source.place}: this is nested over {_DEEPEST} deep")
            if source.name == "<macro":
                expanded.append(source)
                continue
            it = Directive(source.title, self._substitute(source), source.path, source.line)
            if it.name in ("include", "includeoptional"):
                expanded += self._include(it, depth + 1)
            elif it.name == "define" and it.words:
                self._defined[it.first] = it.words[1] if it.words[1:] else None
            elif it.name == "undefine":
                self._defined.pop(it.first, None)
            elif it.name == "serverroot" and it.words:
                self.root = absolute(it.first, self.root)
            elif it.name in _CONDITIONS and self._holds(it):
                expanded += self._expand(source.children, depth + 1)
            elif it.name in _CONDITIONS:
                if it.name != "<ifversion" and "authz_core" not in it.first:
                    self.skipped.append(source)
            else:
                it.children = self._expand(source.children, depth + 1)
                expanded.append(it)
        return expanded

    def _substitute(self, directive: Directive) -> str:
        def value(match: re.Match[str]) -> str:
            name = match[1]
            if (defined := self._defined.get(name)) is not None:
                return defined
            if name in self._environ:
                self.from_environment.add(name)
                return self._environ[name]
            if name in _DEBIAN_VARIABLES:
                return _DEBIAN_VARIABLES[name]
            raise SettingsError(
                f"{directive.place}: {match[0]} has no value; "
                f"set {name} in the environment, or add a Define above"
            )

        # With a colon, it is a look-up in one of mod_rewrite's maps.
        return re.sub(r"\$\{([^}:]+)\}", value, directive.text)

    def _holds(self, condition: Directive) -> bool:
        """Every module is taken to be loaded, so that what depends on one is seen."""
        subject = condition.first.removeprefix("!")
        if condition.name == "<ifdefine":
            holds = subject in self._defined
        elif condition.name == "<iffile":
            holds = os.path.exists(absolute(subject, self.root))
        elif condition.name == "<ifversion":
            holds = _is_version(condition)
        else:
            holds = True
        return holds != condition.first.startswith("!")

    def _include(self, directive: Directive, depth: int) -> list[Directive]:
        pattern = os.path.join(glob.escape(self.root), directive.first)
        paths = [it for match in sorted(glob.glob(pattern)) for it in _files(match)]
        if not paths and directive.name == "include":
            self._translation.refusals.append(
                f"{directive} finds no {absolute(directive.first, self.root)}, which may guard "
                "something; migrate where that file is, or read it yourself"
            )
        included = []
        for path in paths if directive.words else ():
            if os.path.realpath(path) in self._open_files:
                raise SettingsError(f"{directive.place}: {path} includes itself; break the cycle")
            try:
                included += self._read(os.path.normpath(path), depth)
            except OSError as error:
                self._translation.refusals.append(
                    f"{directive} cannot read {path} ({error.strerror}), which may guard something"
                )
        return included


def _is_version(condition: Directive) -> bool:
    parts = re.fullmatch(r"!?([<>=]*)\s*(\d+(?:\.\d+){0,2})", " ".join(condition.words))
    if not parts or (compare := _COMPARISONS.get(parts[1] or "=")) is None:
        raise SettingsError(f"{condition}: cannot tell if it holds; write it as in >= 2.4")
    return bool(compare(_VERSION, (*map(int, parts[2].split(".")), 0, 0)[:3]))


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    return sorted(os.path.join(top, name) for top, _, names in os.walk(path) for name in names)


def _directives(path: str) -> Iterator[Directive]:
    number = 1
    # A backslash continues a comment too.
    for written in re.split(r"(?<!\\)\n", read_any_text(path)):
        line = written.replace("\\\n", "").strip()
        if line and not line.startswith("#"):
            refuse_leftover(line, path, number)
            if line.startswith("<"):
                if ">" not in line:
                    raise SettingsError(f"{path}, line {number}: the closing > is missing")
                line = line.rpartition(">")[0]
            title, *rest = line.split(None, 1)
            yield Directive(title, "".join(rest).strip(), path, number)
        number += written.count("\n") + 1


def _nest(directives: Iterator[Directive]) -> list[Directive]:
    top: list[Directive] = []
    sections: list[Directive] = []
    for directive in directives:
        if directive.name.startswith("</"):
            if not sections or sections[-1].name[1:] != directive.name[2:]:
                expected = f"close {sections[-1]} first" if sections else "remove it"
                raise SettingsError(
                    f"{directive.place}: {directive.title}> closes nothing here; {expected}"
                )
            sections.pop()
            continue
        (sections[-1].children if sections else top).append(directive)
        if directive.name.startswith("<"):
            sections.append(directive)
        if len(sections) > _DEEPEST:
            raise SettingsError(f"{directive.place}: this is nested over {_DEEPEST} deep")
    if sections:
        raise SettingsError(f"{sections[-1]} is never closed; add </{sections[-1].title[1:]}>")
    return top
