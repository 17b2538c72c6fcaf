"""The app behind `forebay demo`: one route for each kind of work that a server meets."""

import html
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qs

import forebay

_DEFAULT_MILLISECONDS = 100
_MAX_MILLISECONDS = 10_000
_POLL_SECONDS = 0.1

_INDEX = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>forebay demo</title>
<style>
body {{ font: 1rem/1.6 system-ui; max-width: 40rem; margin: 3rem auto; padding: 1rem }}
</style>
<h1>forebay is serving</h1>
<ul>
<li><a href="fast">/fast</a> replies at once.
<li><a href="cpu?ms=100">/cpu?ms=100</a> computes in Python for 100 ms.
<li><a href="block?ms=100">/block?ms=100</a> waits for 100 ms, as a database call would.
<li><a href="park?ms=3000">/park?ms=3000</a> waits for 3 s in the front, and holds no thread.
<li><a href="fail">/fail</a> replies with a 500.
</ul>
{status_link}
<p>Run <code>forebay demo --load</code> to see the server under traffic that it makes itself.
<p>Serve your own app with <code>forebay mysite.wsgi</code> or <code>forebay main:app</code>.
</html>
"""


class _Reply(NamedTuple):
    status: str
    text: str
    media_type: str = "text/plain"
    headers: Mapping[str, str] = {}


def _index() -> str:
    url = os.environ.get("_FOREBAY_STATUS_URL")
    link = url and f'<p>The <a href="{html.escape(url)}">status page</a> shows what it is doing.'
    return _INDEX.format(status_link=link or "")


def _compute(milliseconds: int) -> _Reply:
    # Thread time, so that the work stays the same when threads compete for the interpreter.
    deadline = time.thread_time() + milliseconds / 1000
    while time.thread_time() < deadline:
        sum(number * number for number in range(1000))
    return _Reply("200 OK", f"computed for {milliseconds} ms\n")


def _block(milliseconds: int) -> _Reply:
    time.sleep(milliseconds / 1000)
    return _Reply("200 OK", f"waited for {milliseconds} ms\n")


def _park(milliseconds: int) -> _Reply:
    # The time stands in for a job's id, so that any worker can answer the polls.
    due = time.time_ns() // 10**6 + milliseconds
    return _Reply("202 Accepted", "", headers=forebay.park(f"/jobs/{due}", every=_POLL_SECONDS))


_TIMED_ROUTES = {"/cpu": _compute, "/block": _block, "/park": _park}


def _route(path: str, query: str) -> _Reply:
    if path == "/fast":
        return _Reply("200 OK", "Hello from forebay\n")
    if path in ("", "/"):
        return _Reply("200 OK", _index(), "text/html")
    if path == "/fail":
        return _Reply("500 Internal Server Error", "this route always fails\n")
    if job := re.fullmatch("/jobs/([0-9]{1,20})", path):
        is_done = time.time_ns() // 10**6 >= int(job[1])
        return _Reply("200 OK", "waited in the front\n") if is_done else _Reply("202 Accepted", "")
    if path not in _TIMED_ROUTES:
        return _Reply("404 Not Found", "not found; try /fast, /cpu, /block, /park or /fail\n")
    milliseconds = -1
    with suppress(ValueError):
        milliseconds = int(parse_qs(query).get("ms", [_DEFAULT_MILLISECONDS])[-1])
    if not 0 <= milliseconds <= _MAX_MILLISECONDS:
        return _Reply("400 Bad Request", f"ms must be from 0 to {_MAX_MILLISECONDS}\n")
    return _TIMED_ROUTES[path](milliseconds)


def app(
    environ: dict[str, Any], start_response: Callable[[str, list[tuple[str, str]]], object]
) -> list[bytes]:
    reply = _route(environ.get("PATH_INFO", ""), environ.get("QUERY_STRING", ""))
    body = reply.text.encode()
    headers = {
        "Content-Type": f"{reply.media_type}; charset=utf-8",
        "Content-Length": str(len(body)),
    }
    start_response(reply.status, [*headers.items(), *reply.headers.items()])
    return [body]
