"""Parsers for single values. Each takes the text of a flag, or a value from TOML or Python."""

import os
import re
from collections.abc import Callable

from forebay._settings.model import Count
from forebay._settings.suggest import did_you_mean

HEADER_NAME = r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"
MAX_HEADER_TEXT = 8192
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_YEAR = 365 * 86400
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix in ("", "i", "b", "ib")
}
_MILLICORES = {"": 1000, "m": 1}
_MOST_CORES = 8192
_MOST_COUNTED = 1024
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


class BadValue(Exception):
    """The message is the fix. The caller adds the option, the value and where it came from."""


def text(value: object, expected: str) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise BadValue(f"give {expected}")
    return value


def path(value: object) -> str:
    return os.path.expanduser(text(value, "a path"))


def boolean(value: object) -> bool:
    try:
        return _BOOLEANS[str(value).strip().lower()]
    except KeyError:
        raise BadValue("give true or false") from None


def one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        word = str(value).strip().lower()
        if word in choices:
            return word
        fix = f"give {', '.join(choices[:-1])} or {choices[-1]}"
        suggestion = did_you_mean(word, choices)
        raise BadValue(f"{fix}; {suggestion}" if suggestion else fix)

    return parse


def whole_number(low: int, high: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        digits = str(value).strip()
        if re.fullmatch("[0-9]{1,20}", digits) and low <= int(digits) <= high:
            return int(digits)
        raise BadValue(f"give a whole number from {low} to {high}")

    return parse


def count(value: object) -> Count:
    """Parse `N`, `MIN-MAX` or `auto`."""
    word = str(value).strip().lower()
    if word == "auto":
        return "auto"
    try:
        first, *rest = map(whole_number(1, _MOST_COUNTED), word.split("-", 1))
    except BadValue as fix:
        raise BadValue(f"{fix}, a range such as 2-8, or auto") from None
    if not rest:
        return first
    if first > rest[0]:
        raise BadValue(f"the minimum is above the maximum; did you mean {rest[0]}-{first}?")
    return first, rest[0]


def share(value: object) -> int | str:
    """Parse `N`, `auto` or `off`."""
    word = "off" if value is False else str(value).strip().lower()
    try:
        return word if word in ("auto", "off") else whole_number(1, 1_000_000)(word)
    except BadValue as fix:
        raise BadValue(f"{fix}, auto or off") from None


def cores(value: object) -> float:
    millicores = _quantity(value, _MILLICORES)
    if millicores is None or not 1 <= millicores <= 1000 * _MOST_CORES:
        raise BadValue(f"give a number of cores from 1m to {_MOST_CORES}, such as 2, 1.5 or 500m")
    return round(millicores) / 1000


def duration(value: object) -> float:
    seconds = _quantity(value, _SECONDS)
    if seconds is None:
        raise BadValue("give a duration such as 500ms, 30s or 5m")
    if seconds > _YEAR:
        raise BadValue("give at most a year")
    if 0 < seconds < 0.001:
        raise BadValue("give at least 1ms")
    return float(seconds)


def positive_duration(value: object) -> float:
    seconds = duration(value)
    if seconds == 0:
        raise BadValue("this timeout cannot be turned off; give a long one, such as 1h")
    return seconds


def size(value: object) -> int:
    count = _quantity(value, _BYTES)
    if count is None:
        raise BadValue("give a size such as 64K, 512M or 1.5G")
    if count < 1:
        raise BadValue("this limit cannot be turned off; give a large one, such as 1T")
    if count >= 2**63:
        raise BadValue("give a smaller size, such as 1T")
    return int(count)


def zero_is_off(parse: Callable[[object], float]) -> Callable[[object], float | None]:
    def parse_limit(value: object) -> float | None:
        if _quantity(value, _SECONDS | _BYTES) == 0:
            return None
        try:
            return parse(value)
        except BadValue as fix:
            raise BadValue(f"{fix}, or 0 for no limit") from None

    return parse_limit


def account(value: object) -> str:
    """Parse the name or the number of a user or a group."""
    return text(str(value) if type(value) is int else value, "a name or a number").strip()


def owner(value: object) -> str:
    """Parse `USER`, `USER:GROUP` or `:GROUP`."""
    given = account(value)
    if given.count(":") > 1 or given.endswith(":"):
        raise BadValue("give USER, USER:GROUP or :GROUP")
    return given


def file_mode(value: object) -> int:
    """A number is refused, since 432 might be meant as 0o660 or as 0o432."""
    if not isinstance(value, str) or not (digits := re.fullmatch("0?([0-7]{3})", value.strip())):
        raise BadValue('give three octal digits as text, such as "660"')
    return int(digits[1], 8)


def header_size(value: object) -> int:
    count = _quantity(value, _BYTES)
    if count is None or not _BYTES["k"] <= count <= _BYTES["m"]:
        raise BadValue("give a size from 1K to 1M")
    return int(count)


def header_value(name: str, value: object) -> str:
    if type(value) not in (str, int) or not re.fullmatch(r"[\t -~]*", str(value)):
        raise BadValue(f"give the value of {name} as one line of ASCII, in quotes")
    if len(str(value)) > MAX_HEADER_TEXT:
        raise BadValue(f"give {name} at most {MAX_HEADER_TEXT} characters")
    return str(value).strip()


def underscore_header(value: object) -> str:
    expected = "a header name that has an underscore, such as X_Api_Key"
    name = text(value, expected).strip().lower()
    if "_" not in name or not re.fullmatch(HEADER_NAME, name):
        raise BadValue(f"give {expected}")
    return name


def assignment(value: object) -> tuple[str, str]:
    """Parse `NAME=VALUE`, or one item of a table."""
    if isinstance(value, tuple) and len(value) == 2:
        name, content = value
    else:
        name, equals, content = text(value, "NAME=VALUE").partition("=")
        if not equals:
            raise BadValue("give NAME=VALUE")
    if not isinstance(name, str) or not re.fullmatch(r"[^\s=\0]+", name):
        raise BadValue("give NAME=VALUE, with no space in NAME")
    if isinstance(content, os.PathLike):
        content = os.fspath(content)
    # Apps spell booleans in many ways, so there is no right text to turn one into.
    if isinstance(content, bool) or not isinstance(content, str | int | float):
        raise BadValue(f"give the value of {name} as a string")
    if "\0" in str(content):
        raise BadValue(f"remove the NUL character from the value of {name}")
    return name, str(content)


def _quantity(value: object, units: dict[str, float] | dict[str, int]) -> float | None:
    """Parse a number that is finite and not negative, with an optional unit."""
    match = re.fullmatch(r"([0-9]{1,30}|[0-9]{0,30}\.[0-9]+) *([a-z]*)", str(value).strip().lower())
    if match is None or match[2] not in units:
        return None
    number = float(match[1]) if "." in match[1] else int(match[1])
    return number * units[match[2]]
