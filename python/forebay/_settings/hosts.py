"""Parsers for host names, and for what a certificate authority is told."""

import re

from forebay._settings.values import BadValue, text

_NAME = r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*"
_BARE = "a name such as example.com, with no scheme, port or path"


def _name(given: str) -> str:
    name = given.lower().removesuffix(".")
    if not name.isascii():
        # Python's codec is that of 2003, which changes some names that browsers now keep.
        if re.search("[ßς\u200c\u200d]", name):
            raise BadValue("give this name in its xn-- form")
        try:
            name = name.encode("idna").decode()
        except UnicodeError:
            raise BadValue(f"give {_BARE}") from None
    if not re.fullmatch(_NAME, name):
        raise BadValue(f"give {_BARE}")
    return name


def pattern(value: object) -> str:
    """Parse a route's host: a name, `*.name` or an address."""
    given = text(value, _BARE).strip()
    if re.fullmatch(r"\[[0-9a-f:.]+\]", given.lower()):
        return given.lower()
    if "*" in given.removeprefix("*."):
        raise BadValue("a * may only come first, as in *.example.com; for any host, leave it out")
    if re.search(r"[,\s]", given):
        raise BadValue('give several names as a list, such as ["a.example", "b.example"]')
    return f"*.{_name(given[2:])}" if given.startswith("*.") else _name(given)


def covers(pattern: str, host: str) -> bool:
    return host.endswith(pattern[1:]) if pattern.startswith("*") else host == pattern


def domain(value: object) -> str:
    given = text(value, _BARE).strip()
    if "*" in given:
        raise BadValue("a wildcard needs a DNS challenge; give each name, or use --certfile")
    name = _name(given)
    if name.rpartition(".")[2].isdigit():
        raise BadValue("give a name, and not an address")
    return name


def email(value: object) -> str:
    expected = "one address, such as you@example.com"
    given = text(value, expected).strip().removeprefix("mailto:")
    if not re.fullmatch(r"[\w.!$&'*+=^`{|}~-]{1,64}@[\w.-]{1,253}", given, re.ASCII):
        raise BadValue(f"give {expected}")
    return given


def acme_directory(value: object) -> str:
    expected = "an https:// URL, such as https://acme-staging-v02.api.letsencrypt.org/directory"
    given = text(value, expected).strip()
    form = r"https://([\w-][\w.-]*|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/[\w.~%/?=&+:-]{0,1000})?"
    if not re.fullmatch(form, given, re.ASCII):
        raise BadValue(f"give {expected}")
    return given
