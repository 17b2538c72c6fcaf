"""Deploys that unpack a release beside the last one, and move a symlink to it."""

import shutil

import pytest

from tests.e2e.helpers.releases import (
    PRELOAD_OR_NOT,
    holders,
    kill,
    reload,
    running,
    wait_until_gone,
)
from tests.server import eventually

# /release replies with the release of each module, and of a file in the working directory.
MAIN = """
import importlib, json, pathlib
import eager
from package import inner

def release_of(module):
    try:
        return importlib.import_module(module).NAME
    except ImportError:
        return None

def app(environ, start_response):
    seen = {name: release_of(name) for name in ("main", "eager", "package.inner", "dropped")}
    if environ["QUERY_STRING"]:
        seen["lazy"] = release_of("lazy")
    start_response("200 OK", [])
    return [json.dumps(seen | {"file": pathlib.Path("name.txt").read_text()}).encode()]
"""


def all_from(name, **exceptions):
    return dict.fromkeys(["main", "eager", "package.inner", "dropped", "file"], name) | exceptions


@pytest.fixture
def deploy(tmp_path):
    def unpack_and_link(name, code="", without=None):
        folder = tmp_path / "releases" / name
        (folder / "package").mkdir(parents=True)
        (folder / "name.txt").write_text(name)
        (folder / "main.py").write_text(f"NAME = {name!r}\n{MAIN}\n{code}")
        for module in {"eager", "lazy", "dropped", "package/__init__", "package/inner"} - {without}:
            (folder / f"{module}.py").write_text(f"NAME = {name!r}")
        (tmp_path / "next").symlink_to(folder.relative_to(tmp_path))
        (tmp_path / "next").replace(tmp_path / "current")
        return folder

    return unpack_and_link


@pytest.fixture(params=["by --chdir", "from inside"])
def serve_current(request, serve, tmp_path):
    def start(*arguments):
        if request.param == "by --chdir":
            return serve("main:app", "--chdir", "current", *arguments)
        # As a shell leaves things after `cd current`.
        current = tmp_path / "current"
        return serve("main:app", *arguments, cwd=current, env={"PWD": str(current)})

    return start


@pytest.mark.parametrize("preload", PRELOAD_OR_NOT)
def test_new_release_runs_with_nothing_from_the_old(serve_current, deploy, preload):
    first = deploy("one")
    server = serve_current("--workers", 1, preload)
    assert running(server) == all_from("one")
    old = holders(server)
    deploy("two", without="dropped")

    reload(server)

    assert running(server) == all_from("two", dropped=None)
    wait_until_gone(server, old)
    shutil.rmtree(first)
    kill(server, server.pids("forebay-worker") + server.pids("forebay-front"))
    assert running(server) == all_from("two", dropped=None)
    deploy("three")
    reload(server)
    assert running(server) == all_from("three")


def test_old_release_stays_whole_after_a_failed_reload(serve_current, deploy):
    deploy("one")
    server = serve_current("--workers", 1, "--no-preload")
    workers = server.pids("forebay-worker")
    deploy("two", "import missing_module")
    assert server.command("reload").returncode == 3

    assert server.get("/release?lazy").json() == all_from("one", lazy="one")
    kill(server, workers)
    assert server.get("/release?lazy").json() == all_from("one", lazy="one")


def test_moving_the_symlink_counts_as_touching_a_file_behind_it(serve_current, deploy, tmp_path):
    deploy("one")
    server = serve_current("--touch-reload", tmp_path / "current" / "main.py")

    deploy("two")

    eventually(lambda: running(server) == all_from("two"), server.log)
