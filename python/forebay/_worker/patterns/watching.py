"""Calls the app for a timed request, and reports its pattern just before the reply's head."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from forebay._worker.patterns.frameworks import asgi_pattern, django_matches, wsgi_pattern
from forebay._worker.patterns.matching import Pattern


def watch_wsgi(app: Callable[..., Any], environ: dict[str, Any], start_response: Any) -> Any:
    path = environ["PATH_INFO"]

    def start(*arguments: Any, **keywords: Any) -> Any:
        if pattern := _find(wsgi_pattern, environ, path):
            start_response.tell_pattern(*pattern)
        return start_response(*arguments, **keywords)

    django_matches[id(environ)] = None
    try:
        return app(environ, start)
    finally:
        del django_matches[id(environ)]


async def watch_asgi(
    app: Callable[..., Any],
    tell_pattern: Callable[[int, int, int], None],
    scope: dict[str, Any],
    receive: object,
    send: Callable[[Mapping[str, Any]], Awaitable[None]],
) -> None:
    path, has_sent = scope["path"], False

    async def tell_and_send(message: Mapping[str, Any]) -> None:
        nonlocal has_sent
        if not has_sent:
            has_sent = True
            if pattern := _find(asgi_pattern, scope, path):
                tell_pattern(*pattern)
        await send(message)

    django_matches[id(scope)] = None
    try:
        await app(scope, receive, tell_and_send)
    finally:
        del django_matches[id(scope)]


def _find(
    read: Callable[[dict[str, Any], str], Pattern | None], request: dict[str, Any], path: str
) -> Pattern | None:
    try:
        return read(request, path)
    except Exception:
        # A framework that is not understood leaves the front to guess.
        return None
