"""Django on PostgreSQL, with Django's default of a new connection for each request.

`/sync/...` are plain views and `/async/...` are coroutines. The database is the one that libpq's
variables name, as given by `bench.postgres.Postgres.environment`. `schema.py` has its table.
"""

import asyncio
import json
import os
from typing import Any

import django
from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path

from .payloads import PAGE
from .schema import GATE_VARIABLE, SETTINGS_VARIABLE

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="benchmark",
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": os.environ["PGDATABASE"],
            **json.loads(os.environ.get(SETTINGS_VARIABLE, "{}")),
        }
    },
)
django.setup()


class Row(models.Model):
    name = models.TextField()

    class Meta:
        app_label = "bench"


def page(request: HttpRequest) -> HttpResponse:
    return HttpResponse(PAGE)


def _connect() -> None:
    connection.ensure_connection()


def _sum_of_squares() -> HttpResponse:
    return JsonResponse({"sum": sum(n * n for n in range(10**7))})


def cpu(request: HttpRequest) -> HttpResponse:
    _connect()
    return _sum_of_squares()


def io_create(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"id": Row.objects.create(name="new").pk})


def io_read(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"rows": list(Row.objects.values()[:25]), "count": Row.objects.count()})


def slow_query(request: HttpRequest) -> HttpResponse:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(%s)", [float(request.GET["seconds"])])
    return HttpResponse(PAGE)


async def async_cpu(request: HttpRequest) -> HttpResponse:
    await sync_to_async(_connect)()
    return _sum_of_squares()


async def async_io_create(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"id": (await Row.objects.acreate(name="new")).pk})


async def async_io_read(request: HttpRequest) -> HttpResponse:
    rows = [row async for row in Row.objects.values()[:25]]
    return JsonResponse({"rows": rows, "count": await Row.objects.acount()})


urlpatterns = [
    path("", page),
    path("slow_query", slow_query),
    path("sync/cpu", cpu),
    path("sync/io_create", io_create),
    path("sync/io_read", io_read),
    path("async/cpu", async_cpu),
    path("async/io_create", async_io_create),
    path("async/io_read", async_io_read),
]
wsgi = get_wsgi_application()
asgi = get_asgi_application()

if GATE_VARIABLE in os.environ:
    _gate, _ungated = asyncio.Semaphore(int(os.environ[GATE_VARIABLE])), asgi

    async def _gated(scope: Any, receive: Any, send: Any) -> None:
        async with _gate:
            await _ungated(scope, receive, send)

    asgi = _gated
