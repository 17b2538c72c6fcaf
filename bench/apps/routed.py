"""Serve a table of routes through either interface, with no framework."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from .bare_asgi import Message, Receive, Send, lifespan
from .work import Routes


def wsgi_app(routes: Routes) -> Callable[..., list[bytes]]:
    def app(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
        route = routes[environ["PATH_INFO"]]
        body = route.compute()
        for seconds in route.waits:
            time.sleep(seconds)
        start_response("200 OK", [("Content-Length", str(len(body)))])
        return [body]

    return app


def asgi_app(routes: Routes) -> Callable[..., Awaitable[None]]:
    async def app(scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await lifespan(receive, send)
            return
        route = routes[scope["path"]]
        body = route.compute()
        for seconds in route.waits:
            await asyncio.sleep(seconds)
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    return app
