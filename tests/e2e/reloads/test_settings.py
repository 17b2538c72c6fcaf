"""A reload takes new settings, with the code or alone."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.helpers.releases import (
    GATE,
    ask_release,
    holders,
    in_background,
    kill,
    read_release,
    release,
    reload,
    running,
    under_load,
    wait_for_release,
    wait_until_gone,
)
from tests.server import eventually

BLOCK = '[[route]]\npath = "/private"\ndeny = "127.0.0.1"\n'
MEET = """
import threading
barrier = threading.Barrier(3)

@action
def meet():
    return barrier.wait(20)
"""


@pytest.fixture
def site(serve_wsgi, write):
    def start(toml="", *arguments, code="", **options):
        write("forebay.toml", toml)
        return serve_wsgi(*arguments, code=release("old", code), **options)

    return start


@pytest.fixture
def retune(write):
    def change(server, toml):
        write("forebay.toml", toml)
        result = server.command("reload", "--settings")
        assert result.returncode == 0, result.stderr + server.log()
        return result.stdout

    return change


def workers(server):
    return json.loads(server.command("status", "--json").stdout)["workers"]


def test_settings_alone_keep_the_workers_their_requests_and_connections(
    site, retune, write_app, journal
):
    server = site("workers = 1\nthreads = 4")
    before, idle, busy = holders(server), server.connect(), server.begin("/release?stall=go")
    assert ask_release(idle) == "old"
    write_app("wsgi", release("new"))

    with under_load(server, 2) as results:
        answer = retune(server, f"workers = 1\nthreads = 4\nmax-body-size = 10\n{BLOCK}")
        assert server.get("/private").status_code == 403
        assert server.request("POST", "/release", content=b"x" * 11).status_code == 413

    assert answer == "took new settings: [[route]], max-body-size\n"
    assert set(results) == {"old"}
    journal.add("release")
    assert (ask_release(idle), read_release(busy), holders(server)) == ("old", "old", before)
    assert retune(server, "workers = 1\nthreads = 4") and server.get("/private").status_code != 403


def test_settings_come_with_the_code_or_not_at_all(site, write, write_app):
    server = site()
    write("forebay.toml", f'env = {{ COLOUR = "red" }}\n{BLOCK}')
    write_app("wsgi", "import missing_module")

    assert server.command("reload").returncode == 3
    assert server.get("/private").status_code != 403

    write_app("wsgi", release("new", 'assert os.environ["COLOUR"] == "red"'))
    result = server.command("reload")

    assert "took new settings: [[route]], env" in result.stdout
    assert (running(server), server.get("/private").status_code) == ("new", 403)


@pytest.mark.parametrize("flags", [(), ("--settings",)])
def test_bad_file_changes_nothing_and_gives_its_line(site, write, write_app, flags, subtests):
    server = site(BLOCK)
    write_app("wsgi", release("new"))
    for text, line in {
        "timeout = 5\nworkers = = 2": 2,
        '# note\ntimeout = 5\nkeep-alive = "soon"\nworkers = 2': 3,
        f'{BLOCK}\n[[route]]\npath = "/a"\ndeny = [\n"10.0.0.0/8",\n"nobody"]\n': 7,
        'timeout = 5\n\nstatic = { "/s" = "missing" }': 3,
    }.items():
        with subtests.test(text):
            write("forebay.toml", text)
            result = server.command("reload", *flags)

            assert (result.returncode, f"line {line}" in result.stderr) == (2, True), result.stderr
            assert (running(server), server.get("/private").status_code) == ("old", 403)


def test_file_that_has_gone_does_not_lift_its_rules(site, tmp_path):
    server = site(BLOCK)
    (tmp_path / "forebay.toml").unlink()

    result = server.command("reload")

    assert (result.returncode, "cannot read forebay.toml" in result.stderr) == (2, True)
    assert server.get("/private").status_code == 403


def test_file_that_would_hide_the_running_one_is_refused(serve_wsgi, write):
    write("pyproject.toml", BLOCK.replace("[[route", "[[tool.forebay.route"))
    server = serve_wsgi()
    write("forebay.toml", "timeout = 5")

    result = server.command("reload", "--settings")

    assert (result.returncode, "now come from forebay.toml" in result.stderr) == (2, True)
    assert server.get("/private").status_code == 403


def test_table_outside_the_projects_section_is_not_passed_over(serve_wsgi, write):
    write("pyproject.toml", "[tool.forebay]")
    server = serve_wsgi()
    write("pyproject.toml", f"[tool.forebay]\n{BLOCK}")

    assert "write [[tool.forebay.route]]" in server.command("reload", "--settings").stderr


def test_bad_file_does_not_end_the_start_or_reload_under_way(launch, write, write_app, journal):
    server = launch(write_app("wsgi", release("old", GATE)), "--bind", "127.0.0.1:0")
    journal.wait("importing")
    write("forebay.toml", "workers = = 2")

    assert server.command("reload").returncode == 2

    journal.add("go")
    server.wait_until_ready()
    assert running(server) == "old"


def test_what_must_wait_is_named_each_time(site, retune):
    server = site()

    answer = retune(server, f'admin = "127.0.0.1:0"\nenv = ["A=b"]\nroot-path = "/x"\n{BLOCK}')

    assert answer.splitlines() == [
        "took new settings: [[route]]",
        "not taken until forebay reload: root-path, env",
        "not taken until a restart: admin",
    ]
    assert server.command("reload").stdout.splitlines()[1:] == [
        "took new settings: root-path, env",
        "not taken until a restart: admin",
    ]
    assert server.log().count("not taken until a restart: admin") == 2


def test_flags_and_variables_still_come_before_the_file(site, retune):
    server = site("", "--max-body-size", 10, env={"FOREBAY_HEALTH_PATH": "/up"})

    answer = retune(server, 'max-body-size = "1M"\nhealth-path = "/other"')

    assert answer == "the settings are unchanged\n"
    assert server.request("POST", "/release", content=b"x" * 11).status_code == 413


def test_timeout_applies_without_new_workers(site, retune):
    server = site("workers = 1\nthreads = 2")

    retune(server, 'workers = 1\nthreads = 2\ntimeout = "100ms"')

    assert server.get("/release?stall=never").status_code == 504


def test_workers_are_added_and_retired(site, retune, write_app):
    server = site("workers = 1\npreload = true")
    [first] = server.pids("forebay-worker")
    write_app("wsgi", release("new"))

    with under_load(server) as results:
        retune(server, "workers = 3\npreload = true")
        eventually(lambda: len(workers(server)) == 3, server.log)
        retune(server, "workers = 1\npreload = true")
        eventually(lambda: server.pids("forebay-worker") == [first], server.log)

    assert set(results) == {"old"}


@pytest.mark.parametrize(("threads", "is_replaced"), [(1, True), (2, False)])
def test_threads_are_added(site, retune, threads, is_replaced):
    server = site(f"workers = 1\nthreads = {threads}", code=MEET)
    before = server.pids("forebay-worker")

    retune(server, "workers = 1\nthreads = 3")
    if is_replaced:
        wait_until_gone(server, before)

    with ThreadPoolExecutor(3) as clients:
        replies = clients.map(lambda _: server.get("/meet").json(), range(3))
    assert sorted(replies) == [0, 1, 2]
    assert (server.pids("forebay-worker") != before) is is_replaced


def test_worker_with_state_is_not_replaced_for_its_threads(serve, write, retune):
    write("forebay.toml", "threads = 1")
    write(
        "main.py",
        """
        notes = []

        def app(environ, start_response):
            notes.append(environ["PATH_INFO"])
            start_response("200 OK", [])
            return [" ".join(notes).encode()]
        """,
    )
    server = serve("main:app")
    server.get("/a")

    answer = retune(server, "threads = 4")

    assert "not taken until forebay reload: threads in the worker that keeps" in answer
    assert server.get("/b").text == "/a /b"


def test_recycling_applies_to_the_workers_that_serve(site, retune):
    server = site("workers = 1")
    before = server.pids("forebay-worker")
    assert [running(server) for _ in range(3)] == ["old"] * 3

    retune(server, "workers = 1\nmax-requests = 2")

    wait_until_gone(server, before)


def test_memory_limit_that_the_app_does_not_fit_is_refused(site, write):
    server = site()
    write("forebay.toml", f'memory-limit = "5M"\n{BLOCK}')

    result = server.command("reload", "--settings")

    assert (result.returncode, "raise --memory-limit" in result.stderr) == (2, True)
    assert server.get("/private").status_code != 403


def test_logs_move_and_change_their_form(site, retune, tmp_path):
    server = site(code='@action\ndef say():\n    print("hello", flush=True)')
    log, access = tmp_path / "new.log", tmp_path / "access.log"

    answer = retune(
        server, 'log-file = "new.log"\nlog-format = "json"\naccess-log-file = "access.log"'
    )
    running(server)
    eventually(lambda: access.read_text().endswith("\n"))
    assert json.loads(access.read_text())["path"] == "/release"
    assert "not taken until forebay reload: logging what the app prints" in answer

    reload(server)
    server.get("/say")
    eventually(lambda: '"message":"hello"' in log.read_text(), log.read_text)

    retune(server, "access-log = true")
    server.get("/release?again")
    server.wait_for_log("/release?again")


def test_log_that_cannot_be_opened_refuses_all(site, write):
    server = site()
    write("forebay.toml", f'log-file = "no/such/folder.log"\n{BLOCK}')

    assert "cannot open --log-file" in server.command("reload", "--settings").stderr
    assert server.get("/private").status_code != 403


def test_restarted_front_has_the_new_settings(site, retune):
    server = site()
    retune(server, BLOCK)

    kill(server, server.pids("forebay-front"))

    assert server.get("/private").status_code == 403


def test_settings_pass_a_slow_reload_and_outlast_it(site, retune, write_app, journal):
    server = site("workers = 1")
    write_app("wsgi", release("new", GATE))
    with in_background(reload, server) as reloading:
        journal.wait("importing")

        retune(server, f"workers = 2\n{BLOCK}")
        assert (running(server), server.get("/private").status_code) == ("old", 403)

        journal.add("go")
        reloading.result()
    assert (running(server), server.get("/private").status_code) == ("new", 403)
    eventually(lambda: len(server.pids("forebay-worker")) == 2, server.log)


def test_rate_limits_and_stored_replies_outlast_an_unrelated_change(serve, write, retune):
    rules = '[[route]]\npath = "/once"\nrate-limit = "1/h"\n[[route]]\npath = "/"\ncache = "1h"\n'
    write("forebay.toml", rules)
    write(
        "main.py",
        """
        import os

        def app(environ, start_response):
            start_response("200 OK", [])
            return [os.urandom(8).hex().encode()]
        """,
    )
    server = serve("main:app")
    page = server.get("/").text
    assert server.get("/once").status_code == 200

    retune(server, BLOCK + rules)
    assert (server.get("/once").status_code, server.get("/").text) == (429, page)

    retune(server, rules.replace('"1h"', '"1s"'))
    assert server.get("/").text != page


def test_file_from_a_pipe_is_not_taken_for_an_empty_one(serve_wsgi, write_app):
    reader, writer = os.pipe()
    os.write(writer, BLOCK.encode())
    os.close(writer)
    server = serve_wsgi("-c", f"/dev/fd/{reader}", code=release("old"), pass_fds=[reader])
    os.close(reader)
    write_app("wsgi", release("new"))

    assert "is not a regular file, so a change" in server.command("reload").stdout
    assert server.command("reload", "--settings").returncode == 2
    assert (running(server), server.get("/private").status_code) == ("new", 403)


def test_file_for_root_alone_still_lets_the_code_reload(serve, public_site):
    site, options = public_site
    app = "def app(e, start_response):\n    start_response('200 OK', [])\n    return [{!r}]"
    (site / "main.py").write_text(app.format(b"old"))
    (site / "forebay.toml").write_text(BLOCK)
    (site / "forebay.toml").chmod(0o600)
    server = serve("main:app", "--user", "nobody", **options)
    (site / "main.py").write_text(app.format(b"newer"))

    server.process.send_signal(signal.SIGHUP)

    server.wait_for_log("the server's user may not read it")
    assert (server.get("/").text, server.get("/private").status_code) == ("newer", 403)


def test_include_for_root_alone_is_not_dropped(serve, public_site):
    site, options = public_site
    (site / "main.py").write_text("def app(e, start):\n    start('200 OK', [])\n    return []")
    (site / "private").mkdir(0o700)
    (site / "private/more.ini").write_text("[uwsgi]\nadd-header = X-Guard: on")
    (site / "site.ini").write_text("[uwsgi]\nif-exists = private/more.ini\nini = %(_)\nendif =")
    server = serve("main:app", "--ini", "site.ini", "--user", "nobody", **options)

    server.process.send_signal(signal.SIGHUP)

    server.wait_for_log("may not read all it names")
    assert server.get("/").headers["x-guard"] == "on"


def test_variable_that_gunicorns_file_no_longer_sets_has_gone(serve_wsgi, write):
    write("gunicorn.conf.py", "import os\nos.environ['COLOUR'] = 'red'")
    code = "@action\ndef colour():\n    return os.environ.get('COLOUR')"
    server = serve_wsgi("-c", "gunicorn.conf.py", code=code)
    assert server.get("/colour").json() == "red"
    write("gunicorn.conf.py", "")

    reload(server)

    assert server.get("/colour").json() is None


def test_gunicorns_file_runs_again_only_when_it_has_changed(serve_wsgi, write, tmp_path):
    config = "open('runs', 'a').write('x')\ndef post_fork(server, worker): {}\nworkers = {}"
    write("gunicorn.conf.py", config.format("pass", 1))
    server = serve_wsgi("-c", "gunicorn.conf.py", code=release("old"))

    reload(server)
    assert (tmp_path / "runs").read_text() == "x"

    write("gunicorn.conf.py", config.format("print('other')", 2))
    answer = server.command("reload").stdout

    assert "not taken until a restart: the hooks and other code in gunicorn.conf.py" in answer
    assert (tmp_path / "runs").read_text() == "xx"
    eventually(lambda: len(server.pids("forebay-worker")) == 2, server.log)


def test_uwsgis_file_is_read_again(serve_wsgi, write):
    ini = f"[uwsgi]\nvirtualenv = {sys.prefix}\nadd-header = X-Release: "
    write("site.ini", f"{ini}1")
    server = serve_wsgi("--ini", "site.ini", code=release("old"))
    write("site.ini", f"{ini}2")

    assert "pythonpath" not in server.command("reload", "--settings").stdout

    assert server.get("/release").headers["x-release"] == "2"


def test_saving_the_file_reloads_in_development(site, write):
    server = site("", "--reload")
    wait_for_release(server, "old")

    write("forebay.toml", BLOCK)

    eventually(lambda: server.get("/private").status_code == 403, server.log)
