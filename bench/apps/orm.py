"""A Django page that spends its time in the ORM, on rows from SQLite."""

import os

import django
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.urls import path

from .payloads import PAGE

_DATABASE = {"ENGINE": "django.db.backends.sqlite3", "CONN_MAX_AGE": None}
settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    DATABASES={"default": {**_DATABASE, "NAME": os.environ["DATABASE"]}},
    ROOT_URLCONF=__name__,
    SECRET_KEY="benchmark",
)
django.setup()


class Book(models.Model):
    title = models.TextField()
    year = models.IntegerField()

    class Meta:
        app_label = "shop"


def page(request: HttpRequest) -> HttpResponse:
    titles = [book.title for book in Book.objects.filter(year__gte=0).order_by("year")[:100]]
    return HttpResponse(PAGE, status=200 if titles else 500)


urlpatterns = [path("", page)]
wsgi = get_wsgi_application()
