import os
import textwrap
from functools import cache, partial
from pathlib import Path

import pytest

from tests.e2e.apps.journal import Journal
from tests.e2e.apps.scripted import Script
from tests.e2e.helpers import greenlets
from tests.e2e.helpers.stuck import STUCK, WAYS
from tests.e2e.helpers.upstream import Upstream
from tests.server import Server, short_directory

ROOT = Path(__file__).parents[2]
PRELUDES = {
    "wsgi": "from tests.e2e.apps.wsgi import app",
    "asgi": "from tests.e2e.apps.asgi import app, reply, route, start, write",
}


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path)


@pytest.fixture(params=["wsgi", "asgi"])
def interface(request):
    return request.param


def _main(interface, code):
    lines = [
        f"import os, sys; sys.path.append({str(ROOT)!r})",
        "from tests.e2e.apps.actions import action, journal",
        PRELUDES[interface],
        textwrap.dedent(code),
    ]
    return "\n".join(lines)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Like `serve_app`, for a test that changes nothing and does not read the log."""
    servers = []

    @cache
    def start(interface, *arguments, code=""):
        directory = tmp_path_factory.mktemp("shared")
        (directory / "main.py").write_text(_main(interface, code))
        arguments = ("main:app", "--bind", "127.0.0.1:0", *arguments)
        servers.append(server := Server(arguments, directory, directory / "server.log"))
        server.wait_until_ready()
        return server

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def shared_mirror(shared, interface):
    return partial(shared, interface, code=f"from tests.e2e.apps.mirror import {interface} as app")


@pytest.fixture
def write_app(write):
    """Write main.py and return its name. `code` may add to the app from apps/, or replace it."""

    def write_main(interface, code=""):
        write("main.py", _main(interface, code))
        return "main:app"

    return write_main


@pytest.fixture
def serve_app(serve, write_app):
    def start(interface, *arguments, code="", **options):
        return serve(write_app(interface, code), *arguments, **options)

    return start


@pytest.fixture
def serve_wsgi(serve_app):
    return partial(serve_app, "wsgi")


@pytest.fixture
def serve_gevent(serve_wsgi):
    def start(*arguments, code="", **options):
        code = greenlets.PRELUDE + textwrap.dedent(code)
        return serve_wsgi(*greenlets.GEVENT, *arguments, code=code, **options)

    return start


@pytest.fixture
def serve_asgi(serve_app):
    return partial(serve_app, "asgi")


@pytest.fixture
def serve_each(serve_app, interface):
    """Run the test once for each interface."""
    return partial(serve_app, interface)


@pytest.fixture(params=WAYS)
def way(request):
    """Run the test once for each way in which a request can be stuck."""
    return WAYS[request.param]


@pytest.fixture
def serve_stuck(serve_app, write, tmp_path):
    """One worker with room for several requests, the routes of `stuck.py` and an exit hook."""

    def start(interface, *arguments, code=""):
        os.mkfifo(tmp_path / "fifo")
        write("forebay.toml", '[hooks]\nworker-exit = "main:farewell"')
        threads = ("--threads", 8) * (interface == "wsgi" and "--threads" not in arguments)
        code = STUCK[interface] + textwrap.dedent(code)
        return serve_app(interface, "--workers", 1, *threads, *arguments, code=code)

    return start


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path)


@pytest.fixture
def serve_script(serve_each, interface):
    """Serve the app that `script` dictates, on one thread, once for each interface."""

    def start(*arguments, code="", **options):
        code = f"from tests.e2e.apps.scripted import {interface} as app\n{textwrap.dedent(code)}"
        return serve_each("--workers", 1, *arguments, code=code, **options)

    return start


@pytest.fixture
def wake_socket(monkeypatch):
    """A path for --wake-socket, to which `forebay.wake` sends from the test's own process."""
    with short_directory() as directory:
        monkeypatch.setenv("FOREBAY_WAKE_SOCKET", f"{directory}/wake")
        yield Path(directory, "wake")


@pytest.fixture
def upstream():
    with Upstream() as listener:
        yield listener


@pytest.fixture
def serve_mirror(serve_each, interface, write):
    """Serve the app that says what it was told, with `toml` as the settings file."""

    def start(*arguments, toml=""):
        write("forebay.toml", toml)
        return serve_each(*arguments, code=f"from tests.e2e.apps.mirror import {interface} as app")

    return start
