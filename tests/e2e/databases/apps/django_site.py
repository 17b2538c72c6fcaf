import os

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import HttpResponse
from django.urls import path

database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}
SLEEP = "SELECT pg_sleep(0.05)"
if "MYSQL_PORT" in os.environ:
    database = {"ENGINE": "django.db.backends.mysql", "HOST": "127.0.0.1", "USER": "app"}
    database |= {"PORT": os.environ["MYSQL_PORT"], "PASSWORD": os.environ["MYSQL_PASSWORD"]}
    SLEEP = "SELECT SLEEP(0.05)"
database["CONN_MAX_AGE"] = int(os.environ.get("MAX_AGE", 0))
if size := int(os.environ.get("POOL", 0)):
    database["OPTIONS"] = {"pool": {"min_size": size}}
settings.configure(ALLOWED_HOSTS=["*"], ROOT_URLCONF=__name__, DATABASES={"default": database})


def query(request):
    with connection.cursor() as cursor:
        cursor.execute(SLEEP)
    return HttpResponse(os.getpid())


def count(request):
    with connection.cursor() as cursor:
        cursor.execute(SLEEP)
        cursor.execute("SELECT count(*) + 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        return HttpResponse(cursor.fetchone()[0])


urlpatterns = [path("", query), path("count", count)]
wsgi, asgi = get_wsgi_application(), get_asgi_application()
