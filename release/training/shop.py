"""One small shop, as a WSGI app and as an ASGI app."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

Headers = list[tuple[str, str]]
Message = dict[str, Any]

HTML = ("Content-Type", "text/html; charset=utf-8")
JSON = ("Content-Type", "application/json")
ROWS = [f"<tr><td>{number}</td><td>{number * 7919 % 1000}</td></tr>" for number in range(400)]
PAGE = "".join(ROWS).encode()
REASONS = {200: "OK", 201: "Created", 302: "Found", 404: "Not Found"}
WAIT = 0.004


def answer(path: str, received: int) -> tuple[int, Headers, list[bytes]]:
    match path.split("/")[1]:
        case "stock" | "search":
            return 200, [JSON], [json.dumps({"item": path, "left": 3}).encode()]
        case "orders":
            return 201, [JSON, ("Location", "/orders/1")], [b'{"bytes": %d}' % received]
        case "basket":
            private = [("Set-Cookie", "basket=81f3; HttpOnly"), ("Vary", "Cookie")]
            return 200, [HTML, *private, ("X-Frame-Options", "DENY")], [PAGE]
        case "offers":
            return 200, [HTML, ("Cache-Control", "public, max-age=1")], [PAGE]
        case "export":
            return 200, [("Content-Type", "text/csv")], [PAGE] * 30
        case "account":
            return 302, [("Location", "/basket")], [b""]
    return 404, [HTML], [b"no such page"]


def with_length(headers: Headers, parts: list[bytes]) -> Headers:
    return [*headers, ("Content-Length", str(len(parts[0])))] if len(parts) == 1 else headers


def wsgi(environ: Message, start_response: Callable[[str, Headers], object]) -> Iterable[bytes]:
    if environ["PATH_INFO"] == "/search":
        time.sleep(WAIT)
    status, headers, parts = answer(environ["PATH_INFO"], len(environ["wsgi.input"].read()))
    start_response(f"{status} {REASONS[status]}", with_length(headers, parts))
    # Frameworks return iterators more often than lists.
    return parts if status == 200 and environ["QUERY_STRING"] else iter(parts)


async def asgi(
    scope: Message,
    receive: Callable[[], Awaitable[Message]],
    send: Callable[[Message], Awaitable[None]],
) -> None:
    if scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        while (message := await receive())["type"] == "websocket.receive":
            await send(message | {"type": "websocket.send"})
    elif scope["type"] == "http":
        received, more = 0, scope["method"] == "POST"
        while more:
            message = await receive()
            received, more = received + len(message.get("body", b"")), message.get("more_body")
        if scope["path"] == "/search":
            await asyncio.sleep(WAIT)
        status, headers, parts = answer(scope["path"], received)
        lines = [(n.lower().encode(), v.encode()) for n, v in with_length(headers, parts)]
        await send({"type": "http.response.start", "status": status, "headers": lines})
        for part in parts[:-1]:
            await send({"type": "http.response.body", "body": part, "more_body": True})
        await send({"type": "http.response.body", "body": parts[-1]})
