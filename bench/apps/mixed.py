"""Light, CPU-bound and blocking routes in one small app."""

from .routed import asgi_app, wsgi_app
from .work import ROUTES

wsgi = wsgi_app(ROUTES)
asgi = asgi_app(ROUTES)
