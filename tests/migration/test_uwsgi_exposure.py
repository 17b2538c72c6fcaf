"""gunicorn takes uwsgi packets only from loopback by default, and forebay has no such list."""

import os
import socket
import subprocess

import pytest

from tests.server import FOREBAY, PATIENCE

UWSGI = "protocol = 'uwsgi'\n"


@pytest.fixture
def check(tmp_path, write):
    """`forebay check` listens nowhere."""

    def run(text, *flags, env=(), pass_fds=()):
        write("main.py", "def app(environ, start_response): ...")
        write("g.py", f"wsgi_app = 'main:app'\n{text}\n")
        return subprocess.run(
            [*FOREBAY, "check", "-c", "g.py", *flags],
            cwd=tmp_path,
            env=os.environ | dict(env),
            pass_fds=pass_fds,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    return run


@pytest.mark.parametrize(
    ("text", "flags", "env"),
    [
        (UWSGI + "bind = '0.0.0.0:8000'", [], {}),
        (UWSGI + "bind = ['127.0.0.1:8000', '[::]:8001']", [], {}),
        (UWSGI + "bind = '127.0.0.1:8000'", ["-b", ":8000"], {}),
        (UWSGI, [], {"PORT": "8000"}),
        ("bind = '0.0.0.0:8000'", ["--protocol", "uwsgi"], {}),
    ],
)
def test_an_address_that_others_can_reach_is_refused(check, text, flags, env):
    result = check(text, *flags, env=env)

    assert result.returncode == 2
    assert "where gunicorn let in only loopback" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "",
        "bind = ['localhost:8000', '[::1]:8001', 'unix:app.sock']",
        "bind = '0.0.0.0:8000'\nuwsgi_allow_ips = '*'",
    ],
)
def test_what_is_no_more_open_than_it_was_is_accepted(check, text):
    result = check(UWSGI + text)

    assert result.returncode == 0, result.stderr


def test_a_flag_can_narrow_the_address_of_the_file(check):
    result = check(UWSGI + "bind = '0.0.0.0:8000'", "-b", "127.0.0.1:8000")

    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("host", "is_refused"), [("127.0.0.1", False), ("0.0.0.0", True)])
def test_an_inherited_socket_is_judged_by_its_address(check, host, is_refused):
    with socket.socket() as inherited:
        inherited.bind((host, 0))
        number = inherited.fileno()

        result = check(f"{UWSGI}bind = 'fd://{number}'", pass_fds=[number])

    assert ("let in only loopback" in result.stderr) == is_refused
