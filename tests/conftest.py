import os
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import pytest

import forebay
from bench import postgres
from forebay._native import LINUX_CALLS
from tests.e2e.helpers.collector import Collector
from tests.e2e.helpers.edge import Authority
from tests.e2e.helpers.releases import repeating
from tests.server import PATIENCE, Server, short_directory
from tests.slow import is_slow

# Where .ci/run puts programs.
TOOLS = [
    str(Path(__file__).parents[1] / "target/tools" / place)
    for place in (
        *("kubernetes/bin", "prometheus/usr/bin", "otelcol", "actionlint/bin"),
        *("nginx/usr/sbin", "pgbouncer/usr/sbin", "varnish/usr/sbin"),
    )
]

# They have targets of their own: one needs an emulated machine, and one what `make wheels` builds.
collect_ignore = ["system", "wheels"]


def pytest_itemcollected(item):
    if is_slow(item):
        item.add_marker("slow")
    for marker in item.iter_markers("linux"):
        [reason] = marker.args
        item.add_marker(pytest.mark.skipif(not LINUX_CALLS, reason=f"needs Linux: {reason}"))


@pytest.fixture(scope="session", autouse=True)
def private_runtime_directory():
    """Keep servers that inherit this environment apart from the user's own."""
    with short_directory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_RUNTIME_DIR", directory)
        yield


@pytest.fixture
def launch(tmp_path):
    """Start forebay without waiting for it. It is ended after the test."""
    servers = []

    def start(*arguments, cwd=None, **options):
        log_path = tmp_path / f"server-{len(servers)}.log"
        servers.append(Server(arguments, cwd or tmp_path, log_path, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def serve(launch):
    """Start forebay on a free port, and wait until it is ready."""

    def start(app, *arguments, **options):
        server = launch(app, "--bind", "127.0.0.1:0", *arguments, **options)
        server.wait_until_ready()
        return server

    return start


@pytest.fixture
def write(tmp_path):
    """Write a file into the directory where servers start."""

    def write_file(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text))
        return tmp_path / name

    return write_file


@pytest.fixture
def public_site():
    """A directory, and options for `launch`, with a Python and a forebay that `nobody` can read."""
    if os.geteuid() != 0:
        pytest.skip("only root can change its user")
    for python in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([python, "-c", "import json"], user="nobody", cwd="/", check=True)
            break
    else:
        pytest.skip("no interpreter of this version can be run by other users")

    with short_directory() as name:
        (site := Path(name)).chmod(0o755)
        shutil.copytree(Path(forebay.__file__).parent, site / "forebay")
        (site / "tmp").mkdir()
        (site / "tmp").chmod(0o1777)
        env = {"TMPDIR": str(site / "tmp"), "PYTHONPATH": name}
        yield site, {"cwd": site, "env": env, "command": (python, "-m", "forebay")}


@pytest.fixture
def load():
    """A client for each path, which pauses between requests. The results are their statuses."""

    @contextmanager
    def flowing(server, paths, pause=0.0):
        connections = [HTTPConnection("127.0.0.1", server.port, PATIENCE) for _ in paths]

        def ask(connection, path):
            time.sleep(pause)
            connection.request("GET", path)
            reply = connection.getresponse()
            reply.read()
            return reply.status

        try:
            with repeating(*map(partial(partial, ask), connections, paths)) as statuses:
                yield statuses
        finally:
            for connection in connections:
                connection.close()

    return flowing


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture
def program():
    """Find a system program. Without it a test is skipped, except under CI."""

    def find(name):
        if path := shutil.which(
            name, path=os.pathsep.join([*TOOLS, os.environ["PATH"], "/usr/sbin"])
        ):
            return path
        return missing(name)

    return find


@pytest.fixture
def start_postgres():
    return postgres.start if postgres.find_programs() else missing("PostgreSQL")


def missing(name):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
