"""Real frameworks with real clients: a new Django project, and the apps in examples/."""

import hashlib
import os
import random
import re
import subprocess
import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import httpx
import pytest
from websockets.sync.client import connect

EXAMPLES = Path(__file__).parent.parent / "examples"
PASSWORD = "correct horse battery staple"
SMALL = 1000
LARGE = 6 * 1024 * 1024  # past the size at which Django and Flask move an upload to disk

UPLOAD_VIEW = """
import hashlib

from django.contrib.admin.views.decorators import staff_member_required
from django.http import JsonResponse


@staff_member_required
def upload(request):
    file = request.FILES["file"]
    return JsonResponse({"name": file.name, "sha256": hashlib.sha256(file.read()).hexdigest()})


urlpatterns.append(path("upload", upload))
"""

each_django_entry_point = pytest.mark.parametrize("app", ["mysite.wsgi", "mysite.asgi"])
each_upload_size = pytest.mark.parametrize("size", [SMALL, LARGE], ids=["small", "large"])


@pytest.fixture
def browse(serve):
    """Make clients that keep cookies, and that close before their server stops."""
    with ExitStack() as clients:
        yield lambda server: clients.enter_context(
            httpx.Client(base_url=server.url, timeout=30, trust_env=False)
        )


@pytest.fixture(scope="module")
def django_project(tmp_path_factory):
    """What `django-admin startproject` makes, with a superuser and one view added."""
    root = tmp_path_factory.mktemp("django")
    env = {**os.environ, "DJANGO_SUPERUSER_PASSWORD": PASSWORD}
    for arguments in (
        ["-m", "django", "startproject", "mysite", "."],
        ["manage.py", "migrate"],
        ["manage.py", "createsuperuser", "--noinput", "--username=ada", "--email=ada@example.com"],
    ):
        subprocess.run([sys.executable, *arguments], cwd=root, env=env, check=True)
    with (root / "mysite" / "urls.py").open("a") as urls:
        urls.write(UPLOAD_VIEW)
    return root


def csrf_field(page):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)
    assert token, page.text
    return {"csrfmiddlewaretoken": token[1]}


def log_in(client):
    form = csrf_field(client.get("/admin/login/"))
    form |= {"username": "ada", "password": PASSWORD, "next": "/admin/"}
    return client.post("/admin/login/", data=form, follow_redirects=True)


def assert_upload_arrives_whole(client, size, *, form=None, chunked=False):
    content = random.Random(size).randbytes(size)
    request = client.build_request(
        "POST", "/upload", data=form, files={"file": ("résumé.bin", content)}
    )
    if chunked:
        del request.headers["Content-Length"]
        request.headers["Transfer-Encoding"] = "chunked"

    reply = client.send(request)

    assert reply.status_code == 200, reply.text
    assert reply.json() == {"name": "résumé.bin", "sha256": hashlib.sha256(content).hexdigest()}


@each_django_entry_point
def test_django_admin_login(serve, browse, django_project, app):
    client = browse(serve(app, cwd=django_project))
    assert client.get("/admin/").headers["Location"] == "/admin/login/?next=/admin/"

    page = log_in(client)

    assert page.url.path == "/admin/"
    assert "Site administration" in page.text
    assert {"csrftoken", "sessionid"} <= set(page.history[0].cookies)


@each_django_entry_point
def test_django_admin_refuses_a_login_without_the_csrf_token(serve, browse, django_project, app):
    client = browse(serve(app, cwd=django_project))
    client.get("/admin/login/")

    reply = client.post("/admin/login/", data={"username": "ada", "password": PASSWORD})

    assert reply.status_code == 403


@each_django_entry_point
@each_upload_size
def test_django_upload(serve, browse, django_project, app, size):
    client = browse(serve(app, cwd=django_project))

    assert_upload_arrives_whole(client, size, form=csrf_field(log_in(client)))


@each_upload_size
def test_django_chunked_upload_under_wsgi(serve, browse, django_project, size):
    """Django reads only CONTENT_LENGTH bytes, so the server has to supply the true length."""
    client = browse(serve("mysite.wsgi", cwd=django_project))

    assert_upload_arrives_whole(client, size, form=csrf_field(log_in(client)), chunked=True)


@each_django_entry_point
def test_django_example_page_and_upload(serve, browse, app):
    client = browse(serve(app, cwd=EXAMPLES / "django"))

    page = client.get("/")

    assert "Django on forebay" in page.text
    assert_upload_arrives_whole(client, SMALL, form=csrf_field(page))


def test_flask_example_page_and_json(serve, browse):
    client = browse(serve("app", cwd=EXAMPLES / "flask"))

    assert "Flask on forebay" in client.get("/").text
    assert client.get("/api/greeting", params={"name": "Zoë"}).json() == {"greeting": "Hello, Zoë"}


@each_upload_size
def test_flask_example_upload(serve, browse, size):
    assert_upload_arrives_whole(browse(serve("app", cwd=EXAMPLES / "flask")), size)


def test_flask_example_streams_a_download(serve, browse):
    client = browse(serve("app", cwd=EXAMPLES / "flask"))

    reply = client.get("/squares.csv", params={"rows": 5000})

    assert reply.headers["Transfer-Encoding"] == "chunked"
    assert reply.text.splitlines() == ["n,square", *(f"{n},{n * n}" for n in range(5000))]


def test_fastapi_example_has_lifespan_state_and_shuts_down(serve, browse):
    server = serve("main:app", cwd=EXAMPLES / "fastapi")

    started = browse(server).get("/").json()["started"]

    assert datetime.fromisoformat(started.removesuffix("Z"))
    assert "Lifespan ended" not in server.log()
    assert server.stop() == 0
    server.wait_for_log("Lifespan ended")


def test_fastapi_example_events_arrive_one_by_one(serve, browse):
    """The stream is slow and endless, so a server that held events back would deliver none."""
    client = browse(serve("main:app", cwd=EXAMPLES / "fastapi"))

    with client.stream("GET", "/events") as reply:
        assert reply.headers["Content-Type"].startswith("text/event-stream")
        lines = reply.iter_lines()
        for count in (1, 2):
            assert [next(lines), next(lines)] == [f"data: tick {count}", ""]


def test_fastapi_example_echoes_over_a_websocket(serve):
    server = serve("main:app", cwd=EXAMPLES / "fastapi")

    with connect(f"ws://127.0.0.1:{server.port}/echo", proxy=None) as websocket:
        for message in ("hello", "naïve ☃", "x" * 200_000):
            websocket.send(message)
            assert websocket.recv(timeout=30) == message

    assert websocket.close_code == 1000
