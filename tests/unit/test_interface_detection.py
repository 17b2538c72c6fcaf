import functools

import fastapi
import flask
import pytest
from asgiref.wsgi import WsgiToAsgi
from flask import request
from starlette.endpoints import HTTPEndpoint
from starlette.middleware.gzip import GZipMiddleware
from werkzeug import Request
from werkzeug.middleware.proxy_fix import ProxyFix

from forebay._app.detect import detect_kind


def wsgi(environ, start_response): ...
async def asgi(scope, receive, send): ...
async def configurable(config, a, b, c): ...
async def async_factory(): ...
def create_app(*args, **kwargs): ...


class WsgiClass:
    def __init__(self, environ, start_response): ...


class AsgiObject:
    async def __call__(self, *args): ...


class Asgi2Class:
    def __init__(self, scope): ...
    async def __call__(self, receive, send): ...


class Forwarder:
    def __init__(self, inner):
        self.inner = inner

    def __call__(self, *args):
        return self.inner(*args)


def undeclared(inner):
    return lambda *args, **kwargs: inner(*args, **kwargs)


def decorated(inner):
    return functools.wraps(inner)(undeclared(inner))


CASES = {
    "function": (wsgi, "wsgi"),
    "async function": (asgi, "asgi"),
    "sync function returning an awaitable": (lambda s, r, t: asgi(s, r, t), "asgi"),
    "optional parameters": (lambda environ=None, start_response=None: [], "wsgi"),
    "flask": (flask.Flask("site"), "wsgi"),
    "flask method": (flask.Flask("site").wsgi_app, "wsgi"),
    "fastapi": (fastapi.FastAPI(), "asgi"),
    "wsgi middleware": (ProxyFix(wsgi), "wsgi"),
    "asgi middleware": (GZipMiddleware(asgi), "asgi"),
    "adapter": (WsgiToAsgi(wsgi), "asgi"),
    "wsgi class": (WsgiClass, "wsgi"),
    "asgi class": (HTTPEndpoint, "asgi"),
    "async object": (AsgiObject(), "asgi"),
    "partial": (functools.partial(configurable, {}), "asgi"),
    "decorated wsgi": (decorated(wsgi), "wsgi"),
    "decorated asgi": (decorated(decorated(asgi)), "asgi"),
    "closure": (undeclared(asgi), "asgi"),
    "global": (lambda *args: asgi(*args), "asgi"),
    "global beside a proxy": (lambda *args: request and wsgi(*args), "wsgi"),
    "forwarding object": (Forwarder(Forwarder(asgi)), "asgi"),
    "decorator that changes the shape": (Request.application(lambda request: None), "opaque"),
    "factory": (lambda config=None, debug=False: wsgi, "factory"),
    "variadic factory": (create_app, "factory"),
    "cached factory": (functools.cache(lambda: wsgi), "factory"),
    "class as factory": (AsgiObject, "factory"),
    "async factory": (async_factory, "async factory"),
    "asgi 2": (Asgi2Class, "asgi2"),
    "view": (lambda request: None, "other"),
}


@pytest.mark.parametrize("case", CASES)
def test_kind(case):
    target, expected = CASES[case]

    assert detect_kind(target) == expected
