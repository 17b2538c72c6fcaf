"""The WSGI twin of `asgi.py`: the same routes, doing the same."""

import hashlib
import json
import os

from tests.e2e.apps.actions import block, journal, parse, perform


def app(environ, start_response):
    name, arguments = environ["PATH_INFO"][1:], parse(environ["QUERY_STRING"])
    if name in ROUTES:
        return ROUTES[name](environ, start_response, **arguments)
    body = perform(name, arguments)
    start_response("200 OK", [])
    return [body]


def hold(environ, start_response):
    journal.add("held", os.getpid())
    journal.wait("release")
    start_response("200 OK", [])
    return [b"released"]


def halves(environ, start_response):
    start_response("200 OK", [])
    yield b"first"
    journal.add("held", os.getpid())
    journal.wait("release")
    yield b"second"


def blocks(environ, start_response, count, kind="application/octet-stream"):
    start_response("200 OK", [("Content-Type", kind)])
    made = 0
    try:
        while made < int(count):
            yield block(made)
            made += 1
    finally:
        journal.add("made", made)


def digest(environ, start_response):
    journal.add("reading")
    sha256 = hashlib.sha256()
    while data := environ["wsgi.input"].read(1 << 20):
        sha256.update(data)
    journal.add("complete")
    start_response("200 OK", [])
    return [sha256.hexdigest().encode()]


def header(environ, start_response, name, value):
    start_response("200 OK", [(name, value)])
    return [b""]


def request(environ, start_response, padding=""):
    seen = {
        "query": environ["QUERY_STRING"],
        "client": environ.get("REMOTE_ADDR"),
        "headers": {
            key[5:].lower().replace("_", "-"): value
            for key, value in environ.items()
            if key.startswith("HTTP_")
        },
    }
    start_response("200 OK", [])
    return [json.dumps(seen).encode()]


ROUTES = {route.__name__: route for route in (hold, halves, blocks, digest, header, request)}
