"""What each of these apps does at /busy, so that a burst fills an interpreter."""

import os
import time


def busy():
    end = time.thread_time() + 0.02
    while time.thread_time() < end:
        pass
    return str(os.getpid())


def flask_app():
    from flask import Flask

    app = Flask(__name__)
    app.get("/busy")(busy)
    return app


def add_to_starlette(made):
    from starlette.responses import PlainTextResponse
    from starlette.routing import Route

    async def endpoint(request):
        return PlainTextResponse(busy())

    made.router.routes.insert(0, Route("/busy", endpoint))
    return made


def set_up_django(urls, **settings):
    from django import conf, setup
    from django.http import HttpResponse
    from django.urls import path

    conf.settings.configure(ROOT_URLCONF=urls, ALLOWED_HOSTS=["*"], SECRET_KEY="test", **settings)
    setup()
    return [path("busy", lambda request: HttpResponse(busy()))]
