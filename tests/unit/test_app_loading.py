import pytest

from forebay._app import format_app_error

WSGI = "def application(environ, start_response): ...\n"
ASGI = "async def app(scope, receive, send): ...\n"


@pytest.mark.parametrize(
    ("command", "source", "interface"),
    [
        ("pkg.mod:app", WSGI + ASGI, "ASGI"),
        ("pkg.mod", WSGI + ASGI, "WSGI"),
        ("pkg.mod", ASGI + "application = 'a name'", "ASGI"),
        ("pkg.mod", "def create_app(): return lambda scope, receive, send: 0", "ASGI"),
        ("pkg.mod:box.inner", ASGI + "class box: inner = app", "ASGI"),
        ("pkg/mod.py", "from . import *\n" + WSGI, "WSGI"),
        ("./pkg/mod.py:app", WSGI + ASGI, "ASGI"),
        ("mod --chdir pkg", ASGI, "ASGI"),
        ("mod --pythonpath pkg", ASGI, "ASGI"),
        (
            "pkg.mod:f('a:b',n=[1])",
            ASGI + "f = lambda s, n: (s, n) == ('a:b', [1]) and app",
            "ASGI",
        ),
        ("pkg.mod:f --factory", WSGI + "f = lambda *args: application", "WSGI"),
        ("pkg.mod", "app = lambda *args: 0", "WSGI"),
        ("pkg.mod --interface asgi", "app = lambda *args: 0", "ASGI"),
    ],
)
def test_app_forms(workspace, command, source, interface):
    workspace.write("pkg/__init__.py")
    workspace.write("pkg/mod.py", source)

    result = workspace.forebay("check", *command.split())

    assert f"interface  {interface}\n" in result.stdout, result.stderr


@pytest.mark.parametrize("interface", ["wsgi", "asgi"])
def test_new_django_project(workspace, interface):
    workspace.python("-m", "django", "startproject", "mysite", ".")

    result = workspace.forebay("check", f"mysite.{interface}")

    assert f"interface  {interface.upper()}\n" in result.stdout
    assert "preload    yes" in result.stdout


@pytest.mark.parametrize(
    ("command", "source", "message"),
    [
        ("mysit.wsgi", "", "no module 'mysit' in the current directory; did you mean 'mysite'?"),
        ("mysite.wsig", "", "no module 'mysite.wsig'; did you mean 'mysite.wsgi'?"),
        ("wsgi", "", "it is in mysite/, so add --chdir mysite"),
        ("mysite", "", "did you mean 'mysite.wsgi'?"),
        ("mysite.wsgi.app", "", "did you mean 'mysite.wsgi:app'?"),
        ("mysite/wsig.py", "", "did you mean 'mysite/wsgi.py'?"),
        ("mysite.wsgi:app", WSGI, "mysite.wsgi has no 'app'; it has 'application' (WSGI)"),
        (
            "mysite.wsgi",
            "from flask import *\nsite = Flask('site')",
            "it has 'site' (WSGI), so give mysite.wsgi:site",
        ),
        (
            "mysite.wsgi",
            "from django.urls import path\nfrom random import randint\ndef w(environ, reply): ...",
            "it has 'w' (WSGI), so give mysite.wsgi:w",
        ),
        (
            "mysite.wsgi",
            "def w(environ, reply): ...\nasync def a(scope, receive, send): ...",
            "it has 'w' (WSGI), 'a' (ASGI), so give mysite.wsgi:NAME",
        ),
        ("mysite.wsgi:app", "app = {}", "is of type dict, which is not callable"),
        ("mysite.wsgi", "def app(): ...", "the result of mysite.wsgi:app() is None"),
        ("mysite.wsgi", "async def app(): ...", "is an async factory"),
        ("mysite.wsgi", "def app(scope): ...", "is an ASGI 2 app"),
        ("mysite.wsgi", "def app(config): ...", "if it is a factory, pass its arguments"),
        ("mysite.wsgi --factory", WSGI, "is an app, not a factory"),
        ("mysite.wsgi --interface wsgi", ASGI, "is ASGI, not WSGI"),
        ("mysite.wsgi", "import sys; sys.exit(0)", "the app called sys.exit()"),
        ("mysite.wsgi", "import mysite_extras", "the app imports 'mysite_extras'; install it"),
        ("mysite.wsgi", "def broken(:", "SyntaxError"),
    ],
)
def test_mistake_ends_with_its_fix(workspace, command, source, message):
    workspace.write("mysite/wsgi.py", source)

    result = workspace.forebay("check", *command.split())

    assert result.returncode == 3
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("app", ["os:app", "os.py"])
def test_file_named_like_a_loaded_module(workspace, app):
    workspace.write("os.py", ASGI)

    result = workspace.forebay("check", app)

    assert result.stderr == "forebay: os.py has the name of another module, 'os'; rename it\n"


def test_import_traceback_has_only_the_apps_frames(workspace):
    workspace.write("main.py", "import models")
    workspace.write("models.py", "raise KeyError('DATABASE_URL')")

    lines = workspace.forebay("check", "main").stderr.splitlines()

    assert lines[:2] == ["forebay: could not import main", "Traceback (most recent call last):"]
    assert [line for line in lines if line.startswith("  File")] == [
        f'  File "{workspace.path}/main.py", line 1, in <module>',
        f'  File "{workspace.path}/models.py", line 1, in <module>',
    ]
    assert lines[-1] == "KeyError: 'DATABASE_URL'"


def test_chained_errors_lose_importlibs_frames_too():
    import importlib

    with pytest.raises(RuntimeError) as caught:
        try:
            importlib.import_module("no_such_module_here")
        except ImportError as error:
            raise RuntimeError("outer") from error

    text = format_app_error(caught.value)

    assert "No module named 'no_such_module_here'" in text
    assert text.count("  File ") == text.count(f'  File "{__file__}"') == 2


def test_formatting_never_raises():
    class Broken(Exception):
        def __getattribute__(self, name):
            raise SystemExit

    assert format_app_error(Broken()).startswith("Broken")
    assert format_app_error(ValueError("\udc80")) == "ValueError: \\udc80"
