"""Values that gunicorn or uvicorn takes, in the form that forebay's option of that name takes."""

import re
from collections.abc import Iterable

from forebay._settings.edge import EVERYONE, NEAREST

PROXY_VERSIONS = ("auto", "v1", "v2", "off")
_LEVELS = {"critical": "error", "fatal": "error", "warn": "warning", "trace": "debug"}
_SYNONYMS = {
    ("interface", "auto"): None,
    ("interface", "asgi3"): "asgi",
    ("loop", "none"): "asyncio",
    ("forwarded-allow-ips", ""): "none",
    ("root-path", ""): "/",
}


def address(text: str) -> str:
    """gunicorn's port may be left out. A bare number is more likely a port than a host."""
    text = text.removeprefix("tcp://")
    is_host = re.fullmatch(r"\[[^\]]+\]|[\w.-]+", text) and not re.fullmatch("[1-9][0-9]*", text)
    return f"{text}:8000" if is_host else text


def log_level(text: str) -> str:
    return _LEVELS.get(text.strip().lower(), text)


def proxies(networks: Iterable[str]) -> list[str]:
    """To gunicorn `*` is any peer, and it takes no address from a header. Heroku sets it for every
    app. As forebay's own `*`, it would let each client choose its address.
    """
    named = (NEAREST if it.strip() in ("*", *EVERYONE) else it for it in networks)
    return list(dict.fromkeys(named)) or ["none"]


def respell(option: str, text: str) -> str | None:
    """Only a value that forebay would refuse is changed. None stands for leaving the flag out."""
    if option == "bind":
        return address(text)
    if option == "log-level":
        return log_level(text)
    return _SYNONYMS.get((option, text), text)
