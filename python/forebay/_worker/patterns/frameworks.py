"""Asks Django, Flask and Starlette which route they have matched."""

import sys
from functools import wraps
from typing import Any

from forebay._worker.patterns.matching import Pattern, match
from forebay._worker.patterns.syntax import (
    Part,
    Variable,
    django_parts,
    flask_parts,
    starlette_parts,
)

_DJANGO = "django.core.handlers.base"
# By the id of an environ or a scope that is being watched: the path and route that Django matched.
django_matches: dict[int, tuple[str, str] | None] = {}


def prepare_frameworks() -> bool:
    """Call it once the app is imported. Returns whether any is in use."""
    handler: Any = getattr(sys.modules.get(_DJANGO), "BaseHandler", None)
    # Django keeps its match on a request object, which no signal or environ leads to.
    if resolve := getattr(handler, "resolve_request", None):

        @wraps(resolve)
        def resolve_request(self: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
            found = resolve(self, request, *arguments, **keywords)
            if django_matches:
                _note_django_match(request, found)
            return found

        handler.resolve_request = resolve_request
    return any(name in sys.modules for name in (_DJANGO, "flask", "starlette.routing"))


def _note_django_match(request: Any, found: Any) -> None:
    key = id(getattr(request, "scope", None) or getattr(request, "environ", None))
    if key in django_matches:
        django_matches[key] = getattr(request, "path_info", ""), getattr(found, "route", "")


def wsgi_pattern(environ: dict[str, Any], path_info: str) -> Pattern | None:
    """`path_info` is as the app was given it."""
    if django := django_matches.get(id(environ)):
        path, parts = django[0], django_parts(django[1])
    elif rule := getattr(request := environ.get("werkzeug.request"), "url_rule", None):
        path, parts = request.path, flask_parts(rule.rule)  # type: ignore[union-attr]
    else:
        return None
    given = path_info if path_info.isascii() else path_info.encode("latin-1").decode()
    return match(parts, path) if _is_intact(given, environ["SCRIPT_NAME"], path) else None


def asgi_pattern(scope: dict[str, Any], given: str) -> Pattern | None:
    """`given` is the path as the app was given it."""
    if django := django_matches.get(id(scope)):
        path, route = django
        is_intact = _is_intact(given, scope["root_path"], path)
        return match(django_parts(route), path) if is_intact else None
    if "route" in scope and scope["path"] == given:
        return _starlette_pattern(scope)
    return None


def _is_intact(given: str, root: str, path: str) -> bool:
    """Middleware may move the start of a path to the root, but any other change hides the route."""
    return given.endswith(path) and root.endswith(given.removesuffix(path))


def _starlette_pattern(scope: dict[str, Any]) -> Pattern | None:
    route, path = scope["route"], scope["path"]
    parts: tuple[Part, ...]
    if not hasattr(route, "routes"):
        parts, own = starlette_parts(route.path), route.param_convertors
        values = [str(scope["path_params"][name]) for name in own]
        length = len(parts) + "".join(values).count("/")
    elif any(cls.__name__ == "StaticFiles" for cls in type(route.app).__mro__):
        parts, own = (Variable.MANY,), ()
        length = path.removeprefix(scope["root_path"]).count("/")
    else:
        # Another kind of app is mounted here, with routes of its own.
        return None

    root = scope.get("app_root_path", scope["root_path"])
    if path.startswith(root + "/"):
        path = path.removeprefix(root)
    # A route does not know the mounts and routers above it, but their values show where they vary.
    above: list[Any] = path.split("/")[1 : -length or None]
    for name, value in scope["path_params"].items():
        if name not in own and not _mark(above, value):
            return None
    return match((*above, *parts), path)


def _mark(segments: list[Any], value: object) -> bool:
    text = str(value)
    places = [place for place, it in enumerate(segments) if it == text]
    places = places or [
        place for place, it in enumerate(segments) if type(it) is str and text in it
    ]
    if places:
        segments[places[-1]] = Variable.ONE
    return bool(places)
