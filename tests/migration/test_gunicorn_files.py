"""gunicorn's files, beside what gunicorn itself makes of them."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from gunicorn.util import parse_address

from forebay._compat.detection import whose_file
from forebay._settings.address import parse_bind
from tests.migration.equivalence import assert_migrates_alike, run_migrate, settings_of
from tests.server import FOREBAY

SAMPLES = Path(__file__).parent / "gunicorn"
NAMES = sorted(path.name for path in SAMPLES.glob("*.conf.py"))
ENV = {"WEB_PORT": "9000", "WEB_WORKERS": "3", "WEB_STAGE": "live"}
MAIN = """
def app(environ, start_response): ...
async def asgi(scope, receive, send): ...
def create_app(stage): return app
"""
# Prints what was read as it was said, before anything is translated.
SAID = """
import json, sys
from forebay._compat.gunicorn.config_file import read_config
said = read_config(sys.argv[1]).settings
show = lambda value: f"<{value.__name__}()>" if callable(value) else str(value)
print(json.dumps({name: show(it.value) for name, it in said.items()}))
"""
INTERFACES = {"gthread": "wsgi", "gevent": "gevent", "uvicorn.workers.UvicornWorker": "asgi"}


@pytest.fixture
def site(tmp_path):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    for directory in (tmp_path, tmp_path / "site", tmp_path / "lib"):
        directory.mkdir(exist_ok=True)
        (directory / "main.py").write_text(MAIN)
    return tmp_path


@pytest.fixture
def read(write, tmp_path):
    def read_text(text, **env):
        write("g.py", f"wsgi_app = 'main:app'\n{text}")
        return settings_of("g.py", tmp_path, env)

    return read_text


def run(arguments, cwd, env=ENV):
    return subprocess.run(
        arguments, cwd=cwd, env=os.environ | env, capture_output=True, text=True, timeout=60
    )


def printed_by_gunicorn(name, cwd, env=ENV):
    result = run([sys.executable, "-m", "gunicorn", "--print-config", "-c", name], cwd, env)
    assert result.returncode == 0, result.stderr
    return dict(re.findall(r"(?m)^(\w+) += ?(.*)$", result.stdout))


def assert_means_the_same(settings, printed):
    def path(name):
        return None if printed[name] == "None" else os.path.join(printed["chdir"], printed[name])

    def address(text):
        found = parse_address(text)
        return (os.path.join(printed["chdir"], found),) if isinstance(found, str) else found

    interface = INTERFACES.get(printed["worker_class"])
    timeout = int(printed["timeout"])
    keepalive = "2"
    if interface or printed["threads"] != "1":
        keepalive = printed["keepalive"]
        timeout = max(timeout, 300) if timeout else 0
    expected = {
        "app": printed["wsgi_app"],
        "workers": int(printed["workers"]),
        "threads": int(printed["threads"]) if interface in (None, "wsgi") else None,
        "interface": interface,
        "timeout": timeout,
        "max_requests": int(printed["max_requests"]) or None,
        "reload": printed["reload"] == "True",
        "pid": path("pidfile"),
        "certfile": path("certfile"),
        "keyfile": path("keyfile"),
        "proxy_protocol": printed["proxy_protocol"] != "off",
        "log_level": printed["loglevel"].lower().replace("critical", "error"),
        "log_file": None if printed["errorlog"] == "-" else path("errorlog"),
        "access_log": printed["accesslog"] != "None",
        "access_log_file": "-" if printed["accesslog"] == "-" else path("accesslog"),
        # Where the file is silent, forebay's own defaults hold.
        "keep_alive": 620 if keepalive == "2" else int(keepalive),
        "graceful_timeout": int(printed["graceful_timeout"].replace("30", "25")),
    }
    assert {name: settings[name] for name in expected} == expected
    assert bool(settings["preload"]) == (printed["preload_app"] == "True")
    assert [tuple(parse_bind(it).address) for it in settings["bind"]] == [
        address(it) for it in ast.literal_eval(printed["bind"])
    ]
    for assignment in ast.literal_eval(printed["raw_env"]):
        name, _, text = assignment.partition("=")
        assert settings["env"][name] == text


@pytest.mark.parametrize("name", NAMES)
def test_sample_is_read_as_gunicorn_reads_it(site, name):
    printed = printed_by_gunicorn(name, site)

    said = json.loads(run([sys.executable, "-c", SAID, name], site).stdout)
    settings = settings_of(name, site, ENV)

    if "chdir" in said:
        said["chdir"] = str(site / said["chdir"])
        assert settings["chdir"] == printed["chdir"]
    assert said == {name: printed[name] for name in said}
    assert_means_the_same(settings, printed)


@pytest.mark.parametrize("name", NAMES)
def test_sample_migrates_alike(site, name):
    assert "To let forebay size itself" in assert_migrates_alike(name, site, ENV)


def test_variables_rank_as_in_gunicorn(site):
    env = {
        "GUNICORN_CMD_ARGS": "-b 'unix:a b.sock' --threads=3 -t 400 --access-logfile log",
        "WEB_CONCURRENCY": "5",
    }
    for name in ("minimal.conf.py", "threads.conf.py"):
        assert_means_the_same(settings_of(name, site, env), printed_by_gunicorn(name, site, env))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("greenlets", {"max_concurrency": 600, "preload": False}),
        ("uvicorn_worker", {"forwarded_allow_ips": ["10.0.0.0/8", "192.168.1.7/32"]}),
        ("unix_socket", {"socket_mode": 0o770, "user": str(os.geteuid())}),
        ("tls", {"forwarded_allow_ips": ["10.1.0.0/16"]}),
        ("development", {"pythonpath": ["@/lib", "@/site"], "touch_reload": ["@/main.py"]}),
        ("development", {"max_header_size": 1024 * 1024}),
        ("hooks", {"env": {"PROMETHEUS_MULTIPROC_DIR": "metrics"}, "pythonpath": ["@/lib"]}),
    ],
)
def test_settings_that_change_their_form(site, name, expected):
    settings = settings_of(f"{name}.conf.py", site, ENV)

    found = json.dumps({name: settings[name] for name in expected})
    assert json.loads(found.replace(str(site), "@")) == expected


def test_migrate_lists_the_hooks(site):
    output = run_migrate("hooks.conf.py", site).stdout

    listed = re.findall(r"(?m)^# - (\w+) in hooks.conf.py", output)
    assert listed[:4] == ["on_starting", "when_ready", "post_fork", "child_exit"]
    assert sorted(listed[4:]) == ["pre_fork", "worker_abort"]


def test_origin_is_the_line_that_ran(read):
    settings = read("if wsgi_app:\n    workers = 2\nelse:\n    workers = 3\n")

    assert settings["sources"]["workers"] == "workers in g.py, line 3"


def test_file_as_windows_saves_it(site):
    clean = settings_of("logs.conf.py", site)
    text = (site / "logs.conf.py").read_text(encoding="utf-8") + "if here:\n\tpass"
    (site / "logs.conf.py").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))

    assert settings_of("logs.conf.py", site) == clean


def test_plain_words_and_numbers_are_understood(read):
    settings = read("reload = 'Yes'\npreload_app = 1\nworkers = 6 / 2\numask = '027'\n")

    found = [settings[name] for name in ("reload", "preload", "workers", "socket_mode")]
    assert found == [True, True, 3, 0o750]


def test_variables_that_the_file_sets_are_for_the_app(read):
    settings = read("import os\nos.environ.update(PORT='9', SCRIPT_NAME='/shop')\n")

    assert (settings["bind"], settings["root_path"]) == (["127.0.0.1:8000"], "/shop")
    assert settings["env"]["PORT"] == "9"


@pytest.mark.parametrize("named", ["python:deploy.web", "file:deploy/web.py", "deploy/gunicorn"])
def test_other_ways_to_name_it(tmp_path, write, named):
    (tmp_path / "deploy").mkdir()
    write("base.py", "wsgi_app = 'main:app'\nworkers = 2")
    for name in ("web.py", "gunicorn"):
        write(f"deploy/{name}", "from base import *\nworkers += 1")

    assert settings_of(named, tmp_path)["workers"] == 3


def test_other_files_are_not_taken_for_its(write):
    assert whose_file(str(write("forebay.conf", 'bind = ":80"\nworkers = 2'))) != "gunicorn"
    assert whose_file(str(write("was-gunicorn.ini", "[uwsgi]\nimport = x"))) != "gunicorn"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("workers = = 2", "g.py, line 2: invalid syntax"),
        ("x = 1 / 0", "g.py, line 2: ZeroDivisionError"),
        ("import os\nx = os.environ['NO_SUCH']", "line 3: KeyError: 'NO_SUCH'; set that variable"),
        ("import sys\nsys.exit(0)", "g.py, line 3: the file exited with 0"),
        ("def f():\n  import absent\nf()", "g.py, line 3: ModuleNotFoundError"),
        ("x = [\n<<<<<<< HEAD\n1\n=======\n2\n>>>>>>> b\n]", "g.py, line 3: a conflict marker"),
        ("workers = {{ count }}", "g.py, line 2: {{ count }} is a hole"),
        ("{% if tls %}", "g.py, line 2: {% if tls %} is a hole"),
        ("errorlog = '{{ logs }}/e.log'", "g.py, line 2: {{ logs }} is a hole"),
        ("x = 1\0", "g.py, line 2: a NUL character"),
        ("workers = 'many'", "workers in g.py, line 2 cannot be 'many'"),
        ("workers = 0", "workers in g.py, line 2 cannot be 0"),
        ("timeout = None", "timeout in g.py, line 2 cannot be None"),
        ("bind = 8000", "bind in g.py, line 2 cannot be 8000"),
        ("chdir = 'absent'", "chdir in g.py, line 2 cannot be"),
        ("daemon = True", "daemon in g.py, line 2 cannot be honoured"),
        ("cert_reqs = 2", "cert_reqs in g.py, line 2 has no authority"),
        ("secure_scheme_headers = {'a b': 'c'}", "secure_scheme_headers in g.py, line 2 cannot be"),
        ("protocol = 'uwsgi'\nuwsgi_allow_ips = '::1'", "uwsgi_allow_ips in g.py, line 3 cannot"),
        ("proxy_protocol = True\nforwarded_allow_ips = '*'", "line 3 cannot be honoured"),
        ("class W: ...\nworker_class = W", "worker_class in g.py, line 3 cannot be"),
        ("post_fork = 3", "post_fork in g.py, line 2 cannot be 3"),
        ("def post_fork(worker): ...", "write post_fork(server, worker)"),
        ("async def on_exit(server): ...", "on_exit in g.py, line 2 is async"),
        (
            "def pre_request(worker, req):\n  check(req)",
            "pre_request in g.py, line 2 cannot be run",
        ),
    ],
)
def test_bad_file_is_refused_with_its_line(tmp_path, write, text, message):
    write("g.py", f"wsgi_app = 'main:app'\n{text}\n")

    result = run([*FOREBAY, "check", "-c", "g.py"], tmp_path)

    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_call_that_would_have_set_up_the_workers_is_noted(read):
    warnings = read("import logging, os\nlogging.basicConfig()\nos.getpid()\n")["warnings"]

    assert len(warnings) == 1
    assert warnings[0].startswith("logging.basicConfig() in g.py, line 3 runs once")


def test_unnamed_file_is_not_run(site, write):
    write("gunicorn.conf.py", "open('ran', 'w')")

    result = run([*FOREBAY, "check", "main:app"], site)

    assert "gunicorn.conf.py is not being used" in result.stderr
    assert not (site / "ran").exists()
