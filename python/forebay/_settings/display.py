"""The settings in effect and where each came from, for the status page. No secret is among them."""

from collections.abc import Sequence
from typing import Any

from forebay._settings.app_spec import parse_app_spec
from forebay._settings.hooks import HOOKS
from forebay._settings.model import Mount, Settings
from forebay._settings.routes import describe_route
from forebay._settings.table import OPTIONS, Option

_UNITS = {"T": 1 << 40, "G": 1 << 30, "M": 1 << 20, "K": 1 << 10}


def describe_app(app: str) -> str:
    """A factory's arguments may hold a password."""
    call = parse_app_spec(app).call
    return f"{app.partition('(')[0]}(...)" if call and any(call) else app


def describe_settings(settings: Settings) -> list[dict[str, str]]:
    own_way = {
        "app": describe_app(settings.app),
        "socket-mode": f"{0o666 if settings.socket_mode is None else settings.socket_mode:03o}",
        "env": f"{len(settings.env_assigned)} hidden" if settings.env_assigned else "none",
        # A path may be a key.
        "upstream": _join(
            [f"{name}={_without_path(url)}" for name, url in settings.upstream.items()]
        ),
        "static": _describe_mounts(settings.static),
        "internal": _describe_mounts(settings.internal),
        "acme-email": "hidden" if settings.acme_email else "none",
        "acme-directory": _without_path(settings.acme_directory),
    }
    values = {
        name: own_way.get(name) or _describe(option, getattr(settings, option.keyword))
        for name, option in (OPTIONS | HOOKS).items()
        if option.keyword in Settings._fields
    }
    values["route"] = _join([*map(describe_route, settings.routes)])
    values["certificate"] = _join([it["certfile"] for it in settings.certificates])
    sources = settings.sources
    if settings.web_concurrency:
        values["workers"] = f"auto, at most {settings.web_concurrency}"
        sources = sources | {"workers": "WEB_CONCURRENCY"}
    if settings.threads is None:
        values["threads"] = "1" if isinstance(settings.workers, int) else "auto"
    return [
        {"name": name, "value": value, "source": sources.get(name, "default")}
        for name, value in values.items()
    ]


def _describe(option: Option, value: Any) -> str:
    if value is None or value == "":
        return option.unset or "none"
    if isinstance(value, bool):
        return "on" if value else "off"
    if option.repeatable:
        return _join(list(value))
    if option.metavar == "TIME":
        return f"{value:.10g}s"
    if option.metavar == "SIZE":
        exact = (f"{value // size}{unit}" for unit, size in _UNITS.items() if value % size == 0)
        return next(exact, str(value))
    return "-".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _describe_mounts(mounts: Sequence[Mount]) -> str:
    return _join([f"{it['url'] or '/'}={it['directory']}" for it in mounts])


def _without_path(url: str) -> str:
    scheme, _, rest = url.partition("://")
    address, _, path = rest.partition("/")
    return f"{scheme}://{address}" + "/..." * bool(path)


def _join(items: list[str]) -> str:
    return ", ".join(items) or "none"
