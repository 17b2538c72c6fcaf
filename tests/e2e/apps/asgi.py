"""The ASGI twin of `wsgi.py`: the same routes, doing the same."""

import hashlib
import json
import os

from tests.e2e.apps.actions import block, journal, parse, perform


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        for phase in ("startup", "shutdown"):
            await receive()
            journal.add(phase, os.getpid())
            await send({"type": f"lifespan.{phase}.complete"})
        return
    name, arguments = scope["path"][1:], parse(scope["query_string"].decode())
    if name in ROUTES:
        await ROUTES[name](scope, receive, send, **arguments)
    else:
        await reply(send, perform(name, arguments))


ROUTES = {}


def route(function):
    ROUTES[function.__name__] = function
    return function


async def start(send, headers=(), status=200):
    await send({"type": "http.response.start", "status": status, "headers": headers})


async def write(send, body, more=True):
    await send({"type": "http.response.body", "body": body, "more_body": more})


async def reply(send, body, status=200):
    await start(send, [(b"content-length", b"%d" % len(body))], status)
    await write(send, body, more=False)


@route
async def hold(scope, receive, send):
    journal.add("held", os.getpid())
    await journal.until("release")
    await reply(send, b"released")


@route
async def halves(scope, receive, send):
    await start(send)
    await write(send, b"first")
    journal.add("held", os.getpid())
    await journal.until("release")
    await write(send, b"second", more=False)


@route
async def blocks(scope, receive, send, count, kind="application/octet-stream"):
    await start(send, [(b"content-type", kind.encode())])
    made = 0
    try:
        while made < int(count):
            await write(send, block(made))
            made += 1
        await write(send, b"", more=False)
    finally:
        journal.add("made", made)


@route
async def digest(scope, receive, send, after=""):
    journal.add("reading")
    if after:
        await journal.until(after)
    sha256 = hashlib.sha256()
    while (message := await receive())["type"] == "http.request":
        sha256.update(message["body"])
        if not message["more_body"]:
            journal.add("complete")
            await reply(send, sha256.hexdigest().encode())
            return
    journal.add("disconnected")


@route
async def header(scope, receive, send, name, value):
    await start(send, [(name, value)])
    await write(send, b"", more=False)


@route
async def request(scope, receive, send, padding=""):
    seen = {
        "query": scope["query_string"].decode(),
        "client": scope["client"] and scope["client"][0],
        "headers": {name.decode(): value.decode("latin-1") for name, value in scope["headers"]},
    }
    await reply(send, json.dumps(seen).encode())
