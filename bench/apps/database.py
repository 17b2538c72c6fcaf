"""Django on PostgreSQL, with Django's default of a new connection for each request.

`/sync/...` are plain views and `/async/...` are coroutines. The database is the one that libpq's
variables name, as given by `bench.postgres.Postgres.environment`. `schema.py` has its table.
"""

import os

import django
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.db import models
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path

from .payloads import PAGE

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="benchmark",
    DATABASES={
        "default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}
    },
)
django.setup()


class Row(models.Model):
    name = models.TextField()

    class Meta:
        app_label = "bench"


def page(request: HttpRequest) -> HttpResponse:
    return HttpResponse(PAGE)


def io_create(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"id": Row.objects.create(name="new").pk})


def io_read(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"rows": list(Row.objects.values()[:25]), "count": Row.objects.count()})


async def async_io_create(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"id": (await Row.objects.acreate(name="new")).pk})


async def async_io_read(request: HttpRequest) -> HttpResponse:
    rows = [row async for row in Row.objects.values()[:25]]
    return JsonResponse({"rows": rows, "count": await Row.objects.acount()})


urlpatterns = [
    path("", page),
    path("sync/io_create", io_create),
    path("sync/io_read", io_read),
    path("async/io_create", async_io_create),
    path("async/io_read", async_io_read),
]
wsgi = get_wsgi_application()
asgi = get_asgi_application()
