"""Django on a real PostgreSQL that allows far fewer connections than there are clients."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.helpers.clients import head, read_reply
from tests.server import eventually

CONNECTIONS = 8
CLIENTS = 40
SITE = """
import os
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import HttpResponse
from django.urls import path

database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}
settings.configure(
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": database | {"CONN_MAX_AGE": int(os.environ["MAX_AGE"])}},
)

def query(request, name):
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(0.2)")
        cursor.execute("SELECT count(*) + 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        return HttpResponse(cursor.fetchone()[0])

urlpatterns = [path("<name>", query)]
wsgi, asgi = get_wsgi_application(), get_asgi_application()
"""


@pytest.fixture
def database(start_postgres):
    with start_postgres(max_connections=CONNECTIONS) as started:
        yield started


@pytest.fixture
def serve_site(serve, write, database):
    write("site_app.py", SITE)

    def start(interface, *arguments, max_age=0):
        env = database.environment() | {"MAX_AGE": str(max_age)}
        return serve(f"site_app:{interface}", *arguments, env=env)

    return start


def flood(server, paths, is_done):
    """From clients that each ask again as soon as they can, return the statuses in order, and how
    many queries each success saw running.
    """
    statuses, at_once, stop = [], [], threading.Event()

    def ask(number):
        connection = server.connect()
        while not stop.is_set():
            connection.sendall(head("GET", paths[number % len(paths)]))
            status, body = read_reply(connection)
            statuses.append(status)
            at_once.extend([int(body)] if status == 200 else [])

    with ThreadPoolExecutor(CLIENTS) as clients:
        asking = clients.map(ask, range(CLIENTS))
        try:
            eventually(lambda: is_done(statuses), lambda: server.log()[-5000:])
        finally:
            stop.set()
        list(asking)
    return statuses, at_once


@pytest.mark.parametrize(
    ("interface", "paths", "max_age"),
    [
        ("wsgi", ["/read"], 0),
        ("asgi", ["/read"], 0),
        ("wsgi", ["/read", "/write", "/search"], 0),
        ("wsgi", ["/read"], 600),
    ],
)
def test_it_backs_off_until_the_errors_stop(serve_site, interface, paths, max_age):
    server = serve_site(interface, max_age=max_age)

    statuses, at_once = flood(server, paths, lambda so_far: so_far[-60:] == [200] * 60)

    assert 500 in statuses
    assert max(at_once[-60:]) >= CONNECTIONS // 2
    assert "--max-concurrency sets a hard cap" in server.log()


def test_a_cap_bounds_the_connections_that_threads_keep(serve_site):
    server = serve_site("wsgi", "--workers", "2-4", "--max-concurrency", 5, max_age=600)

    statuses, at_once = flood(server, ["/read"], lambda so_far: len(so_far) >= 60)

    assert set(statuses) == {200}
    assert max(at_once) == 5
