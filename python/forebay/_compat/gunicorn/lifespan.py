"""`--lifespan on` and `off`, as wrappers around the app."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from forebay._app import format_app_error

_App = Callable[..., Any]


def with_lifespan(app: _App, mode: str) -> _App:
    async def off(scope: object, receive: Any, send: Any) -> None:
        for _ in ("startup", "shutdown"):
            await send({"type": f"{(await receive())['type']}.complete"})

    async def on(scope: object, receive: Any, send: Any) -> None:
        has_answered = False

        async def pass_on(message: Mapping[str, Any]) -> None:
            nonlocal has_answered
            await send(message)
            has_answered = True

        try:
            await app(scope, receive, pass_on)
        except BaseException as error:
            if not has_answered:
                await send({"type": "lifespan.startup.failed", "message": format_app_error(error)})
            raise

    lifespan = {"on": on, "off": off}[mode]

    def route(scope: dict[str, Any], receive: Any, send: Any) -> Awaitable[None]:
        return (lifespan if scope["type"] == "lifespan" else app)(scope, receive, send)

    return route
