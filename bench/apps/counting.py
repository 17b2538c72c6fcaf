"""A CPU-bound app that keeps a tally in memory, so that it must stay in one process."""

import threading
from collections import Counter

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from flask import Flask

from .payloads import PAGE
from .work import ROUTES

_VISITS: Counter[str] = Counter()
_LOCK = threading.Lock()
wsgi, asgi = Flask(__name__), FastAPI(default_response_class=HTMLResponse)


@wsgi.get("/")
@asgi.get("/")
def page() -> str:
    return PAGE.decode()


@wsgi.get("/cpu")
@asgi.get("/cpu")
def compute() -> str:
    with _LOCK:
        _VISITS["cpu"] += 1
    return ROUTES["/cpu"].compute().decode()
