"""The wheel, as a user gets it: installed with its dependencies, far from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent

WSGI_APP = """
    import forebay

    def app(environ, start_response):
        start_response("200 OK", [])
        return [forebay.__file__.encode()]
"""
ASGI_APP = """
    import forebay

    async def app(scope, receive, send):
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": forebay.__file__.encode()})
"""

# Unless `make test` has just built the extension, the wheel may take minutes.
pytestmark = pytest.mark.timeout(900)


def run(*command, cwd):
    # pip would take a forebay on PYTHONPATH as already installed.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(command, cwd=cwd, env=env, check=True)


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    directory = tmp_path_factory.mktemp("packaging").resolve()
    # With the profile and the interpreter of `make build`, cargo has nothing to compile.
    maturin = Path(sys.executable).with_name("maturin")
    profile = os.environ.get("BUILD_PROFILE", "release")
    python = Path(sys.executable).with_name("python")
    run(maturin, "build", "--profile", profile, "-i", python, "--out", directory, cwd=CHECKOUT)
    (wheel,) = directory.glob("*.whl")

    run(python, "-m", "venv", "venv", cwd=directory)
    run(directory / "venv/bin/pip", "install", wheel, cwd=directory)
    return directory / "venv"


def test_the_wheel_is_typed(venv):
    (package,) = venv.glob("lib/*/site-packages/forebay")

    assert (package / "py.typed").is_file()
    assert (package / "_native.pyi").is_file()


def test_the_wheel_leaves_out_other_builds_of_the_extension(venv):
    assert len(list(venv.glob("lib/*/site-packages/forebay/*.so"))) == 1


@pytest.mark.parametrize("source", [WSGI_APP, ASGI_APP], ids=["wsgi", "asgi"])
def test_the_installed_command_serves_an_app(venv, serve, write, source):
    write("main.py", source)

    server = serve("main:app", command=[venv / "bin/forebay"])

    assert Path(server.get("/").text).is_relative_to(venv)
    assert server.stop() == 0


def test_pip_says_how_to_get_rust_and_compiles_nothing(venv):
    env = os.environ | {"PATH": str(venv / "bin")}
    command = [venv / "bin/pip", "install", "--no-index", CHECKOUT]

    result = subprocess.run(command, env=env, capture_output=True, text=True)

    assert result.returncode == 1
    assert "Building forebay needs Rust" in result.stderr
    assert "Traceback" not in result.stderr


def test_actionlint_passes_the_release_workflow(program):
    run(program("actionlint"), ".github/workflows/release.yml", cwd=CHECKOUT)
