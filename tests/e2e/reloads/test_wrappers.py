"""Commands that start forebay with a `sitecustomize` of theirs on `PYTHONPATH`."""

import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.e2e.helpers.releases import PRELOAD_OR_NOT, holders, reload, wait_until_gone
from tests.server import FOREBAY, eventually

# As opentelemetry-instrument is before 0.63b0.
WRAPPER = """
import os, sys
os.environ["PYTHONPATH"] = os.pathsep.join([os.path.dirname(__file__), os.getcwd()])
os.execv(sys.argv[1], sys.argv[1:])
"""
SITECUSTOMIZE = """
import os
os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(os.pathsep)[2]
import settings
settings.IS_WRAPPED = True
"""
SETTINGS = """
import pathlib
SECRET_KEY, ROOT_URLCONF, ALLOWED_HOSTS = "test", "main", ["*"]
RELEASE = [{name!r}, pathlib.Path("name.txt").read_text()]
IS_WRAPPED = False
"""
MAIN = """
import os, settings
from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse
from django.urls import path

def view(request, name):
    seen = {"wrapped": settings.IS_WRAPPED, "path": os.environ["PYTHONPATH"]}
    return JsonResponse({"release": settings.RELEASE, **seen})

urlpatterns = [path("<name>", view)]
app = get_wsgi_application()
"""


@pytest.fixture
def deploy(tmp_path):
    def unpack_and_link(name):
        (folder := tmp_path.resolve() / name).mkdir()
        (folder / "name.txt").write_text(name)
        (folder / "settings.py").write_text(SETTINGS.format(name=name))
        (folder / "main.py").write_text(MAIN)
        (tmp_path / "next").symlink_to(folder)
        (tmp_path / "next").replace(tmp_path / "current")
        return folder

    return unpack_and_link


@pytest.fixture
def serve_under(serve, tmp_path):
    def start(wrapper, *arguments, **env):
        current = tmp_path / "current"
        env |= {"PWD": str(current), "DJANGO_SETTINGS_MODULE": "settings"}
        return serve("main:app", *arguments, cwd=current, env=env, command=(*wrapper, *FOREBAY))

    return start


@pytest.fixture
def collector():
    """Keeps what is posted to it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received += self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = bytearray()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("preload", PRELOAD_OR_NOT)
def test_wrapper_that_edits_pythonpath_wraps_each_release(
    serve_under, deploy, write, tmp_path, preload
):
    (tmp_path / "wrapper").mkdir()
    write("wrapper/sitecustomize.py", SITECUSTOMIZE)
    first = deploy("one")
    server = serve_under((sys.executable, write("wrapper/run.py", WRAPPER)), preload)

    def assert_runs(folder):
        expected = {"release": [folder.name] * 2, "wrapped": True, "path": str(folder)}
        assert server.get("/release").json() == expected

    assert_runs(first)
    old, second = holders(server), deploy("two")
    reload(server)
    assert_runs(second)
    wait_until_gone(server, old)
    shutil.rmtree(first)
    third = deploy("three")
    reload(server)
    assert_runs(third)


def test_opentelemetry_traces_each_release(serve_under, deploy, collector):
    deploy("one")
    server = serve_under(
        [Path(sys.executable).with_name("opentelemetry-instrument")],
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{collector.server_port}",
        OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf",
        OTEL_METRICS_EXPORTER="none",
        OTEL_LOGS_EXPORTER="none",
        OTEL_BSP_SCHEDULE_DELAY="10",
    )

    def assert_traces(name):
        assert server.get(f"/to-{name}").json()["release"] == [name] * 2
        eventually(lambda: f"/to-{name}".encode() in collector.received, server.log)

    assert_traces("one")
    deploy("two")
    reload(server)
    assert_traces("two")


# With no GIL, Python collects almost as rarely.
LEAVES_A_CYCLE = """
import gc, os, pathlib

class Cycle:
    def __del__(self):
        pathlib.Path(__file__).with_name(f"freed-{os.getpid()}").touch()

gc.disable()
cycle = Cycle()
cycle.itself = cycle
del cycle
"""


@pytest.mark.parametrize("options", [[], ["--settings"]])
def test_a_reload_frees_the_supervisors_garbage(serve_wsgi, write, tmp_path, options):
    write("sitecustomize.py", LEAVES_A_CYCLE)
    server = serve_wsgi(env={"PYTHONPATH": f"{tmp_path}:{Path(__file__).parents[3]}"})
    freed = tmp_path / f"freed-{server.process.pid}"
    assert not freed.exists()

    assert server.command("reload", *options).returncode == 0

    assert freed.exists()
