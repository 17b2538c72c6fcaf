"""forebay's own package, upgraded or removed under a running server."""

import shutil
import signal
from pathlib import Path

import pytest

import forebay
from tests.e2e.helpers.releases import (
    holders,
    kill,
    release,
    running,
    wait_for_release,
    wait_until_gone,
)

# Tells the copy from the checkout, which Python would find next if the copy were gone.
OWN_VERSION = """
@action
def version():
    import forebay
    return forebay.COPY
"""
WARNING = "forebay was upgraded or removed on disk"


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "site" / "forebay"
    shutil.copytree(Path(forebay.__file__).parent, copy)
    with (copy / "__init__.py").open("a") as file:
        file.write("COPY = 'first'\n")
    return copy


def upgrade(package):
    """As pip does: unlink each file, then write the new one. None of the new ones can be run."""
    files = [path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    shutil.rmtree(package)
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("raise SystemExit('this is the next version')")


@pytest.mark.linux("an extension can be loaded from a descriptor only through /proc")
@pytest.mark.parametrize(
    ("change", "interface", "preload"),
    [(upgrade, "asgi", "--no-preload"), (shutil.rmtree, "wsgi", "--preload")],
)
def test_server_goes_on_with_its_own_version(
    serve_each, write_app, package, change, interface, preload
):
    server = serve_each(
        *("--workers", 1, preload),
        code=release("old", OWN_VERSION),
        env={"PYTHONPATH": str(package.parent)},
    )
    old = holders(server)

    change(package)

    write_app(interface, release("new", OWN_VERSION))
    server.process.send_signal(signal.SIGHUP)
    wait_for_release(server, "new")
    wait_until_gone(server, old)
    for name in ("forebay-worker", "forebay-front"):
        kill(server, server.pids(name))
        assert running(server) == "new"
        assert server.get("/version").json() == "first"
    assert server.stop() == 0
    assert server.log().count(WARNING) == 1, server.log()
    assert "next version" not in server.log()
