"""Reads a setting's value as gunicorn does, and a few forms that it refuses but that are plain."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from types import FunctionType
from typing import Any

from forebay._compat.gunicorn.names import SETTINGS
from forebay._settings import values
from forebay._settings.given import parse_value
from forebay._settings.values import BadValue


def convert(name: str, raw: object, origin: str) -> Any:
    """None means that the setting is left as it was."""
    kind = SETTINGS[name][0]
    if raw is None and kind not in ("number", "mode"):
        return None
    return parse_value(_KINDS[kind], raw, origin)


def _text(raw: object) -> str:
    if isinstance(raw, os.PathLike):
        raw = os.fspath(raw)
    if not isinstance(raw, str) or "\0" in raw:
        raise BadValue("give it as text, in quotes")
    return raw.strip()


def _number(raw: object) -> int:
    number = raw
    if isinstance(raw, str):
        with suppress(ValueError):
            number = int(raw, 10 if raw.strip().isdigit() else 0)
    elif isinstance(raw, float) and raw.is_integer():
        number = int(raw)
    if not isinstance(number, int) or number < 0:
        raise BadValue("give a whole number that is not negative")
    return int(number)


def _mode(raw: object) -> int:
    if isinstance(raw, str) and re.fullmatch("0[0-9]+", raw := raw.strip()):
        raw = f"0o{raw}"
    with suppress(BadValue):
        if (mode := _number(raw)) <= 0o7777:
            return mode
    raise BadValue("give an octal number such as 0o007")


def _list(raw: object) -> list[str]:
    if not raw:
        return []
    if isinstance(raw, str | bytes) or not isinstance(raw, Iterable):
        return [_text(raw)]
    return list(map(_text, raw))


def _commas(raw: object) -> list[str]:
    return [item.strip() for text in _list(raw) for item in text.split(",") if item.strip()]


def _table(raw: object) -> Mapping[Any, Any]:
    if not isinstance(raw, Mapping):
        raise BadValue("give a dict")
    return raw


def _class(raw: object) -> str | type:
    if isinstance(raw, FunctionType):
        from forebay._app.tracebacks import running_app_code

        with running_app_code(f"call {raw.__name__}"):
            raw = raw()
    return raw if isinstance(raw, type) else _text(raw)


def _account(raw: object) -> str | int:
    return raw if type(raw) is int else _text(raw)


def _version(raw: object) -> str:
    word = str(raw).strip().lower()
    if word in ("auto", "v1", "v2"):
        return word
    try:
        return "auto" if word != "none" and values.boolean(word) else "off"
    except BadValue:
        raise BadValue("give auto, v1, v2 or off") from None


def _hook(raw: object) -> Callable[..., object]:
    if isinstance(raw, str) and "." in raw:
        module, _, name = raw.rpartition(".")
        try:
            raw = getattr(import_module(module), name)
        except (Exception, SystemExit) as error:
            raise BadValue(f"{error!r}; give a function that can be imported") from None
    if not callable(raw):
        raise BadValue("give a function")
    return raw


_KINDS: dict[str, Callable[[object], Any]] = {
    "text": _text,
    "number": _number,
    "mode": _mode,
    "switch": values.boolean,
    "list": _list,
    "commas": _commas,
    "table": _table,
    "class": _class,
    "account": _account,
    "version": _version,
    "hook": _hook,
    "anything": str,
}
