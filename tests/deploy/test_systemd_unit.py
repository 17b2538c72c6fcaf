"""The unit, as far as it can be tried without systemd as PID 1. tests/system has the rest."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.deploy.files import DEPLOY, ROOT
from tests.server import short_directory

UNIT = (DEPLOY / "mysite.service").read_text()
FOREBAY = str(Path(sys.executable).with_name("forebay"))
APP = """
def application(environ, start_response):
    start_response("200 OK", [])
    return [b"release %d, %%d bytes" %% len(environ["wsgi.input"].read())]
"""


def settings(unit):
    return dict(re.findall(r"^(\w+)=(.*)$", unit, re.MULTILINE))


@pytest.fixture
def unit(tmp_path):
    """The unit, with paths that exist here."""
    with short_directory() as runtime:
        text = UNIT.replace("/srv/app/venv/bin/forebay", FOREBAY).replace("/run/mysite", runtime)
        yield text.replace("/srv/app", str(tmp_path))


def release(directory, number):
    package = directory / f"release-{number}/mysite"
    package.mkdir(parents=True)
    (package / "wsgi.py").write_text(APP % number)
    (directory / "current").unlink(missing_ok=True)
    (directory / "current").symlink_to(package.parent)


def system_calls(run, name):
    if not name.startswith("@"):
        return {name}
    listing = run("systemd-analyze", "syscall-filter", name).stdout
    members = re.findall(r"^ +([@\w-]+)$", listing, re.MULTILINE)
    return set().union(*(system_calls(run, member) for member in members))


def test_systemd_finds_no_fault_in_the_unit(run, write, unit):
    result = run("systemd-analyze", "verify", write("mysite.service", unit))

    # A misspelt key is only a warning.
    assert "mysite.service" not in result.stderr


def test_the_unit_agrees_with_the_operations_page():
    (excerpt,) = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)

    assert settings(excerpt).items() <= settings(UNIT).items()


def test_its_commands_serve_and_reload_within_its_filters(run, launch, program, unit, tmp_path):
    service = settings(unit)
    release(tmp_path, 1)
    trace = tmp_path / "trace"
    server = launch(
        *shlex.split(service["ExecStart"]),
        command=[program("strace"), "--follow-forks", f"--output={trace}"],
        env={"FOREBAY_BIND": "127.0.0.1:0", "FOREBAY_ADMIN": "127.0.0.1:0"},
    )
    server.wait_until_ready()
    reload = shlex.split(service["ExecReload"])[1:]

    release(tmp_path, 2)
    assert server.command(*reload).returncode == 0
    # Large enough for the spool.
    assert server.request("POST", "/", content=bytes(5_000_000)).text == "release 2, 5000000 bytes"
    assert server.command("stop", *reload[1:]).returncode == 0
    assert server.wait() == 0

    made = set(re.findall(r"^\d+ +(\w+)\(", trace.read_text(), re.MULTILINE))
    families = set(re.findall(r" socket\((\w+)", trace.read_text()))
    assert "execve" in made and made <= system_calls(run, service["SystemCallFilter"])
    assert families and families <= set(service["RestrictAddressFamilies"].split())
