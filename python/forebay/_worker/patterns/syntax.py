"""Reads each framework's way of writing a route, as one part for each segment."""

import re
from enum import Enum
from functools import lru_cache


class Variable(Enum):
    ONE = "one segment"
    MANY = "any number of segments"


Part = str | Variable

# More than most apps have, and a bound for one that makes routes as it runs.
_cached = lru_cache(maxsize=4096)
_ANGLED = re.compile(r"(?<!\?P)(?<!\(\?)<(?:(\w+)(?:\(.*?\))?:)?\w+>")
_BRACED = re.compile(r"\{\w+(?::(\w+))?\}")
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_ENDING = re.compile(r"(?:/\?)?(?:\$|\\Z)?$")
_SPECIAL = frozenset("()[?*+{|")


@_cached
def flask_parts(rule: str) -> tuple[Part, ...]:
    return _placeholders(_ANGLED, rule)


@_cached
def starlette_parts(path: str) -> tuple[Part, ...]:
    return _placeholders(_BRACED, path)


@_cached
def django_parts(route: str) -> tuple[Part, ...]:
    """Includes are joined, so one route may mix the syntax of `path` and of `re_path`."""
    regex = _ANGLED.sub(lambda it: "(.+)" if it[1] == "path" else "([^/]+)", route)
    pieces: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.findall(_ENDING.sub("", regex)):
        depth += (token == "(") - (token == ")")
        if token in ("/", r"\/") and not depth:
            pieces.append([])
        elif token != "^":
            pieces[-1].append(token)
    return tuple(map(_regex_part, pieces))


def _placeholders(placeholder: re.Pattern[str], text: str) -> tuple[Part, ...]:
    marked = placeholder.sub(lambda it: "\0\0" if it[1] == "path" else "\0", text)
    return tuple(
        Variable.MANY if "\0\0" in piece else Variable.ONE if "\0" in piece else piece
        for piece in marked.split("/")[1:]
    )


def _regex_part(tokens: list[str]) -> Part:
    # A lone dot is nearly always meant as one, as in `robots.txt`.
    if not any(it[0] in _SPECIAL or (it[0] == "\\" and it[1:].isalnum()) for it in tokens):
        return "".join(token[-1] for token in tokens)
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        takes_slash = ("/" in token) != token.startswith("[^")
        if takes_slash or (token in (".", r"\S") and following in ("*", "+")):
            return Variable.MANY
    return Variable.ONE
