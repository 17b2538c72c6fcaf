"""WSGI with no framework, so that nearly all of the cost is the server's."""

from collections.abc import Callable
from typing import Any

from .payloads import LARGE_PAGE, PAGE, receipt


def app(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    path = environ["PATH_INFO"]
    if path == "/large":
        body = LARGE_PAGE
    elif path == "/upload":
        body = receipt(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
    else:
        body = PAGE
    headers = [("Content-Type", "text/html; charset=utf-8"), ("Content-Length", str(len(body)))]
    start_response("200 OK", headers)
    return [body]
