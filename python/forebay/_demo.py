"""The app behind `forebay demo`: one route for each kind of work that a server meets."""

import time
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs

_DEFAULT_MILLISECONDS = 100
_MAX_MILLISECONDS = 10_000

_INDEX = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>forebay demo</title>
<style>body { font: 1rem/1.6 system-ui; max-width: 40rem; margin: 3rem auto; padding: 1rem }</style>
<h1>forebay is serving</h1>
<ul>
<li><a href="fast">/fast</a> replies at once.
<li><a href="cpu?ms=100">/cpu?ms=100</a> computes in Python for 100 ms.
<li><a href="block?ms=100">/block?ms=100</a> waits for 100 ms, as a database call would.
</ul>
<p>Serve your own app with <code>forebay mysite.wsgi</code> or <code>forebay main:app</code>.
</html>
"""


def _compute(milliseconds: int) -> str:
    # Thread time, so that the work stays the same when threads compete for the interpreter.
    deadline = time.thread_time() + milliseconds / 1000
    while time.thread_time() < deadline:
        sum(number * number for number in range(1000))
    return f"computed for {milliseconds} ms\n"


def _block(milliseconds: int) -> str:
    time.sleep(milliseconds / 1000)
    return f"waited for {milliseconds} ms\n"


_TIMED_ROUTES = {"/cpu": _compute, "/block": _block}


def _milliseconds(query: str) -> int | None:
    try:
        milliseconds = int(parse_qs(query).get("ms", [_DEFAULT_MILLISECONDS])[-1])
    except ValueError:
        return None
    return milliseconds if 0 <= milliseconds <= _MAX_MILLISECONDS else None


def _route(path: str, query: str) -> tuple[str, str, str]:
    """Return the status, the media type and the body."""
    if path == "/fast":
        return "200 OK", "text/plain", "Hello from forebay\n"
    if path in ("", "/"):
        return "200 OK", "text/html", _INDEX
    if path not in _TIMED_ROUTES:
        return "404 Not Found", "text/plain", "not found; try /fast, /cpu or /block\n"
    milliseconds = _milliseconds(query)
    if milliseconds is None:
        return "400 Bad Request", "text/plain", f"ms must be from 0 to {_MAX_MILLISECONDS}\n"
    return "200 OK", "text/plain", _TIMED_ROUTES[path](milliseconds)


def app(
    environ: dict[str, Any], start_response: Callable[[str, list[tuple[str, str]]], object]
) -> list[bytes]:
    status, media_type, text = _route(environ.get("PATH_INFO", ""), environ.get("QUERY_STRING", ""))
    body = text.encode()
    start_response(
        status,
        [("Content-Type", f"{media_type}; charset=utf-8"), ("Content-Length", str(len(body)))],
    )
    return [body]
