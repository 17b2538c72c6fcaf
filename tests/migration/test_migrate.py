"""What `forebay migrate` prints, whichever server's file it is given."""

import os
import random
import sys

import pytest

from forebay._compat.rendering import render, set_aside_bad_values
from forebay._compat.translation import Translation, Value
from tests.migration.equivalence import assert_migrates_alike, run_migrate

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

GUNICORN = "import os\nwsgi_app = 'main:app'\n"
SITE = "WSGIScriptAlias / /srv/café/app.wsgi\n"


def translation_of(**raws):
    translation = Translation("uWSGI", "uwsgi.ini")
    for name, raw in raws.items():
        translation.values[name.replace("_", "-")] = Value(raw, f"{name} in uwsgi.ini, line 1")
    return translation


def prose(output):
    return " ".join(line[1:].strip() for line in output.splitlines() if line.startswith("#"))


def test_any_text_gives_valid_toml_with_the_same_values():
    chance = random.Random(0)
    pieces = [*"\"'\\\n\r\t\x1b\x7f\x85\u2028\ufeff#=[]{}é😀\U000e0001 a", '"""', "\nuser = 0\n"]
    for _ in range(300):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 60)))
        translation = Translation(text, text)
        translation.values["env"] = Value({"A.é": text, "B": text}, text, text + "\udcff\0")
        translation.routes.append(Value({"path": "/", "headers": {"X.Y": text}}, text, text))
        translation.notes = translation.refusals = translation.hooks = [text, "\ud800"]

        assert tomllib.loads(render(translation).encode().decode()) == {
            "env": {"A.é": text, "B": text},
            "route": [{"path": "/", "headers": {"X.Y": text}}],
        }


def test_paths_inside_the_directory_are_relative():
    translation = translation_of(
        app="/srv/site/server:application",
        chdir="/srv/site",
        pythonpath=["/srv/site/lib", "/srv/site-two", "/srv/site/~lib"],
        bind=["uwsgi://unix:/srv/site/run/app.sock", ":80"],
        static=["/srv/site/static=/srv/site/static"],
        log_file="/srv/site/-",
        root_path="/srv/site/app",
    )

    assert tomllib.loads(render(translation, "/srv/site")) == {
        "app": "./server:application",
        "chdir": ".",
        "pythonpath": ["lib", "/srv/site-two", "./~lib"],
        "bind": ["uwsgi://unix:run/app.sock", ":80"],
        "static": ["/srv/site/static=static"],
        "log-file": "./-",
        "root-path": "/srv/site/app",
    }
    assert tomllib.loads(render(translation, "/"))["chdir"] == "/srv/site"


def test_an_app_with_space_around_it_is_written_as_it_would_be_read():
    assert tomllib.loads(render(translation_of(app="\xa0 main:app"))) == {"app": "main:app"}


def test_values_that_forebay_would_not_read_are_listed_instead():
    translation = translation_of(app="main", workers=5000, pid="/run/\udcff")

    set_aside_bad_values(translation)

    output = render(translation)
    assert tomllib.loads(output) == {"app": "main"}
    assert "workers in uwsgi.ini, line 1 cannot be 5000" in prose(output)
    assert "pid in uwsgi.ini, line 1 is not UTF-8" in prose(output)


def test_it_names_the_sizing_the_hooks_and_each_source(tmp_path, write):
    write("gunicorn.conf.py", GUNICORN + "workers = 3\ndef post_fork(server, worker): ...\n")

    output = assert_migrates_alike("gunicorn.conf.py", tmp_path)

    assert "To let forebay size itself, delete workers" in prose(output)
    assert "safe in threads" in output and "database" in output
    assert "# From workers in gunicorn.conf.py" in output
    assert "post_fork" in output.partition("NOT CARRIED OVER")[2]


def test_what_the_file_prints_stays_out_of_the_output(tmp_path, write):
    noise = "import atexit\nprint('one')\nos.system('echo two')\natexit.register(print, 'three')\n"
    write("gunicorn.conf.py", GUNICORN + noise)

    result = run_migrate("gunicorn.conf.py", tmp_path)

    assert tomllib.loads(result.stdout)["app"] == "main:app"
    assert {"one", "two", "three"} <= set(result.stderr.split())


def test_secrets_from_the_environment_are_left_out(tmp_path, write):
    source = """
bind = ':' + os.environ['WEB_PORT']
workers = os.getenv('WORKERS', '2')
raw_env = [
    'API_TOKEN=' + os.environ['API_TOKEN'],
    'DB=postgres://app:%s@db' % os.environ['DB_PASSWORD'],
    'MODE=live',
]
"""
    write("gunicorn.conf.py", GUNICORN + source)
    env = {"WEB_PORT": "9000", "API_TOKEN": "token-text", "DB_PASSWORD": "password-text"}

    output = assert_migrates_alike("gunicorn.conf.py", tmp_path, env)

    assert "token-text" not in output and "password-text" not in output
    assert tomllib.loads(output)["env"] == {"MODE": "live"}
    assert "holds the secret $DB_PASSWORD" in prose(output)
    assert "WEB_PORT, WORKERS (not set)" in prose(output)


def test_secret_that_the_file_loads_is_not_said_to_be_inherited(tmp_path, write):
    write("key", "loaded-text")
    write("gunicorn.conf.py", GUNICORN + "os.environ['API_KEY'] = open('key').read()")

    output = run_migrate("gunicorn.conf.py", tmp_path).stdout

    assert "loaded-text" not in output
    assert "holds the secret $API_KEY; set it in forebay's environment" in prose(output)


@pytest.mark.parametrize("name", ["site.ini:web", "file:conf.py", "python:conf"])
def test_it_takes_each_name_that_the_config_option_takes(tmp_path, write, name):
    write("site.ini", "[uwsgi]\nmodule = other\n[web]\nmodule = main:app\nhttp = :8000\n")
    write("conf.py", GUNICORN)

    assert tomllib.loads(assert_migrates_alike(name, tmp_path))["app"] == "main:app"


def test_output_is_utf8_in_an_ascii_locale(tmp_path):
    (tmp_path / "sité.conf").write_bytes(SITE.encode())
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}

    result = run_migrate("sité.conf", tmp_path, ascii_only)

    assert tomllib.loads(result.stdout)["app"] == "/srv/café/app.wsgi", result.stderr
    assert "sité.conf" in result.stdout


def test_closed_pipe_is_no_error(tmp_path, write):
    reader, writer = os.pipe()
    os.close(reader)

    result = run_migrate(write("site.conf", SITE), tmp_path, stdout=writer)

    os.close(writer)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("mode", "message"), [("w", "has emptied it"), ("a", "itself; send")])
def test_output_sent_to_the_same_file(tmp_path, write, mode, message):
    site = write("site.conf", SITE)

    with open(site, mode) as output:
        result = run_migrate(site, tmp_path, stdout=output)

    assert result.returncode == 2 and message in result.stderr
    assert site.read_text() == ("" if mode == "w" else SITE)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.ini", None, "cannot read missing.ini: No such file"),
        (".", None, ". is not a file"),
        ("uwsgi.ini", "\n", "uwsgi.ini is empty"),
        ("forebay.toml", 'app = "main"', "forebay reads as it is"),
        ("nginx.conf", "server {\n  listen 80;\n}\n", "cannot tell whose file nginx.conf is"),
    ],
)
def test_file_that_cannot_be_migrated(tmp_path, write, name, content, message):
    if content is not None:
        write(name, content)

    result = run_migrate(name, tmp_path)

    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
