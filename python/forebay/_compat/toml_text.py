"""Pieces of TOML that are valid whatever text goes into them."""

import re
import textwrap
from collections.abc import Mapping

import tomlkit
from tomlkit.items import Array, Item

_WIDTH = 100


def comment(text: str, bullet: str = "") -> list[str]:
    shown = "".join(map(_visible, " ".join(_decoded(text, "replace").split())))
    lines = textwrap.wrap(
        # So that a place is never split. No NUL is left in the text.
        re.sub(r"(,?) line (?=\d)", "\\1\0line\0", shown),
        _WIDTH,
        initial_indent=f"# {bullet}",
        subsequent_indent="# " + " " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


def assignment(name: str, value: object) -> list[str]:
    """Raises `UnicodeError` for text that UTF-8 cannot hold."""
    item = _item(value)
    if isinstance(item, Array) and len(f"{name} = {item.as_string()}") > _WIDTH:
        item.multiline(True)
    return f"{name} = {item.as_string()}".split("\n")


def _item(value: object) -> Item:
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({_decoded(key, "strict"): _item(it) for key, it in value.items()})
        return table
    if isinstance(value, list | tuple):
        return tomlkit.item(list(map(_item, value)))
    if isinstance(value, bool | int | float):
        return tomlkit.item(value)
    return tomlkit.string(_decoded(str(value), "strict"))


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    return f"\\u{ord(character):04X}" if ord(character) <= 0xFFFF else f"\\U{ord(character):08X}"


def _decoded(text: str, errors: str) -> str:
    """In an ASCII locale, Python holds a name's other bytes as surrogates."""
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", errors)
    except UnicodeEncodeError:
        return text.encode("utf-8", errors).decode()
