"""Ordinary apps that share nothing still get several processes and threads."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.django_site import append, run_python
from tests.e2e.helpers.clients import read_reply
from tests.server import eventually

APPS = Path(__file__).with_name("stateless")
EXAMPLES = Path(__file__).parents[2] / "examples"

REST_API = """
from django.contrib.auth.models import User
from django.urls import include
from rest_framework import routers, serializers, viewsets


class UserSerializer(serializers.ModelSerializer):
    class Meta:
        model = User
        fields = ["username", "email"]

    def update(self, instance, validated_data):
        instance.email = validated_data.pop("email")
        return super().update(instance, validated_data)


class Users(viewsets.ModelViewSet):
    queryset = User.objects.all()
    serializer_class = UserSerializer


router = routers.DefaultRouter()
router.register("users", Users)
urlpatterns.append(path("", include(router.urls)))
"""


@pytest.fixture
def collector():
    """It stands for Sentry and for an OpenTelemetry collector, and keeps the paths posted to."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            paths.append(self.path)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", paths
        server.shutdown()


@pytest.fixture
def assert_grows(serve):
    def check(app, path="/", **options):
        server = serve(app, "--cpu-limit", 4, **options)
        assert "1 or more workers, each with " in server.log()
        assert "1 to 256 threads" in server.log() or "(ASGI)" in server.log()
        request = f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        connections = [server.connect() for _ in range(32)]

        def has_grown():
            # Pipelined, so that the test's own speed does not limit the load.
            for connection in connections:
                connection.sendall(request * 20)
            for connection in connections:
                received = b""
                while received.count(b"HTTP/1.1 200 ") < 20:
                    received += connection.recv(1 << 20)
            return len(server.pids("forebay-worker")) > 1

        assert read_reply(server.connect(request))[0] == 200
        eventually(has_grown, server.log)

    return check


@pytest.mark.parametrize("app", ["flask_orm", "fastapi_orm"])
def test_sqlalchemy(assert_grows, tmp_path, app):
    shutil.copytree(APPS, tmp_path, dirs_exist_ok=True)

    assert_grows(app)


@pytest.mark.parametrize("framework", ["flask", "fastapi"])
@pytest.mark.parametrize("library", ["sentry", "telemetry"])
def test_with_telemetry(assert_grows, tmp_path, collector, framework, library):
    shutil.copytree(APPS, tmp_path, dirs_exist_ok=True)
    url, paths = collector

    assert_grows(f"{framework}_{library}", env={"COLLECTOR": url})

    eventually(lambda: paths)


@pytest.mark.parametrize("interface", ["wsgi", "asgi"])
def test_startproject(assert_grows, tmp_path, interface):
    run_python(tmp_path, "-m", "django", "startproject", "mysite", ".")

    assert_grows(f"mysite.{interface}", "/admin/login/")


def test_rest_framework(assert_grows, tmp_path):
    run_python(tmp_path, "-m", "django", "startproject", "mysite", ".")
    append(tmp_path / "mysite/settings.py", 'INSTALLED_APPS.append("rest_framework")')
    append(tmp_path / "mysite/urls.py", REST_API)

    assert_grows("mysite.wsgi")


def test_wagtail(assert_grows, tmp_path):
    (root := tmp_path / "cms").mkdir()
    run_python(root, "-m", "wagtail.bin.wagtail", "start", "mysite", ".")

    # A page that needs none of its 200 migrations.
    assert_grows("mysite.wsgi", "/admin/jsi18n/", cwd=root)


@pytest.mark.parametrize(
    ("example", "app"), [("flask", "app"), ("fastapi", "main"), ("django", "mysite.wsgi")]
)
def test_example(assert_grows, tmp_path, example, app):
    shutil.copytree(EXAMPLES / example, tmp_path, dirs_exist_ok=True)

    assert_grows(app)
