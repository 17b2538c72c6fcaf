"""Reading the text files that settings name."""

import re

from forebay._errors import SettingsError
from forebay._settings.given import bad_value

_MOST_CHARACTERS = 16 * 1024 * 1024
_CONFLICT = r"(<{7}|\|{7}|>{7})( .*)?|={7}"
# Jinja's and Go's, and ERB's.
_HOLE = r"\{\{-?\s*[.$]?[A-Za-z_][^{}]{0,80}\}\}|\{%-?\s+\w.{0,80}?%\}|<%[=-]?\s.{0,80}?%>"


def read_any_text(path: str, newline: str | None = None) -> str:
    """Raises `OSError`. Other servers read bytes, so those that are not UTF-8 become surrogates."""
    with open(path, encoding="utf-8-sig", errors="surrogateescape", newline=newline) as file:
        text = file.read(_MOST_CHARACTERS + 1)
    if len(text) > _MOST_CHARACTERS:
        raise SettingsError(f"cannot read {path}: it is over 16 MB; give a settings file")
    _refuse("\0", text, path, "a NUL character; save the file as UTF-8 text")
    return text


def read_text(path: str, origin: str) -> str:
    """For a file that must be UTF-8. Each line is ended by a plain newline."""
    try:
        text = read_any_text(path)
    except OSError as error:
        raise bad_value(origin, path, f"{error.strerror}; give a readable file") from None
    _refuse("[\udc80-\udcff]", text, path, "not UTF-8; save the file as UTF-8")
    return text


def _refuse(pattern: str, text: str, path: str, problem: str) -> None:
    if found := re.search(pattern, text):
        line = text.count("\n", 0, found.start()) + 1
        raise SettingsError(f"{path}, line {line}: {problem}")


def refuse_leftover(line: str, path: str, number: int) -> None:
    """Raise if the line is a conflict marker, or has a hole that a template should have filled.

    Text can look like a hole and be meant, so where the format allows that, ask only about a line
    that has already failed.
    """
    if re.fullmatch(_CONFLICT, line.rstrip()):
        raise SettingsError(f"{path}, line {number}: a conflict marker; finish the merge")
    if hole := re.search(_HOLE, line):
        raise SettingsError(
            f"{path}, line {number}: {hole[0]} is a hole in a template; "
            "fill it in, or give the file that is made from this one"
        )
