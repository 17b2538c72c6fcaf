"""A WSGI app that relays to the suite's server, so that forebay is the cache before that."""

import os
from http.client import HTTPConnection


def app(environ, start_response):
    headers = {
        key.removeprefix("HTTP_").replace("_", "-"): value
        for key, value in environ.items()
        if key.startswith(("HTTP_", "CONTENT_")) and value
    }
    target = environ["PATH_INFO"] + "?" * bool(environ["QUERY_STRING"]) + environ["QUERY_STRING"]
    origin = HTTPConnection("127.0.0.1", int(os.environ["ORIGIN_PORT"]), timeout=10)
    try:
        body = environ["wsgi.input"].read() or None
        origin.request(environ["REQUEST_METHOD"], target, body, headers | {"CONNECTION": "close"})
        reply = origin.getresponse()
        content = reply.read()
    finally:
        origin.close()
    start_response(f"{reply.status} {reply.reason}", reply.getheaders())
    return [content]
