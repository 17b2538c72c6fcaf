"""What `make wheels` has built, installed as a user would. Only `make test-wheels` runs these."""

import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
DIST = CHECKOUT / os.environ.get("DIST", "dist")
TOOLS = CHECKOUT / "target/tools"
PYTHONS = os.environ.get("PYTHONS", "").split()

pytestmark = pytest.mark.timeout(1800)


def built(pattern):
    found = list(DIST.glob(pattern))
    assert len(found) == 1, f"{DIST} should hold one {pattern}; run make wheels"
    return found[0]


def install(python, venv, *arguments, **variables):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    subprocess.run([python, "-m", "venv", venv], env=env, check=True)
    subprocess.run([venv / "bin/pip", "install", *arguments], env=env, check=True)


@pytest.fixture
def check_django(serve, tmp_path):
    """Serve a new project's login page, by WSGI and by ASGI."""
    command = [sys.executable, "-m", "django", "startproject", "mysite", tmp_path]
    subprocess.run(command, check=True)

    def check(*forebay):
        for app in ("mysite.wsgi", "mysite.asgi"):
            server = serve(app, command=forebay, env={"PATH": str(forebay[0].parent)})
            reply = server.get("/admin/login/")

            assert reply.status_code == 200, server.log()
            assert "Django administration" in reply.text
            assert server.stop() == 0

    return check


@pytest.mark.parametrize("version", PYTHONS)
def test_a_wheel_installs_with_no_compiler_and_serves_django(check_django, tmp_path, version):
    abi = f"cp{version.replace('.', '')}" if version.endswith("t") else "abi3"
    wheel = built(f"*-{abi}-*manylinux*{platform.machine()}.whl")
    python, venv = TOOLS / f"pythons/{version}/bin/python", tmp_path / "venv"

    install(python, venv, "--only-binary=:all:", wheel, "django", PATH=str(venv / "bin"))

    check_django(venv / "bin/forebay")


def test_the_aarch64_wheel_serves_django_under_qemu(check_django, program, tmp_path):
    """The kernel cannot run this Python, and forebay starts `sys.executable` again.

    So that is a script, which runs qemu and has it pass the script's own path as `argv[0]`.
    """
    prefix, venv = TOOLS / "aarch64", tmp_path / "venv"
    root = prefix / "aarch64-conda-linux-gnu/sysroot"
    qemu = shlex.join([program("qemu-aarch64"), "-L", str(root)])
    (python := venv / "bin/python").parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec {qemu} -0 "$0" "{prefix}/bin/python" "$@"\n')
    python.chmod(0o755)
    (venv / "pyvenv.cfg").write_text(f"home = {prefix}/bin\n")
    uv = Path(sys.executable).with_name("uv")
    packages = (built("*-abi3-*manylinux*aarch64.whl"), "django")
    subprocess.run([uv, "pip", "install", "--no-build", "--python", python, *packages], check=True)
    # Emulated, the first import's compiling may outlast the wait for a server.
    subprocess.run([python, "-Em", "forebay", "check", "mysite.asgi"], cwd=tmp_path, check=True)

    check_django(python, "-m", "forebay")


def test_the_source_package_and_a_git_url_build_and_serve(check_django, subtests, tmp_path):
    """They share their compiled dependencies.

    The package must go first: its files have an old date, so cargo would take them as built.
    """
    cheaply = {"MATURIN_PEP517_ARGS": "--profile dev", "CARGO_TARGET_DIR": str(tmp_path / "cargo")}
    for name, source in {"package": built("*.tar.gz"), "git": f"git+{CHECKOUT.as_uri()}"}.items():
        with subtests.test(name):
            install(sys.executable, tmp_path / name, "--no-cache-dir", source, "django", **cheaply)

            check_django(tmp_path / name / "bin/forebay")
