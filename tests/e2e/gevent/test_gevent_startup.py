"""How gevent is chosen, when it patches, and what an import may leave in its hub."""

import os
import resource
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.e2e.helpers.greenlets import GEVENT, PATCH, PRELUDE, all_at_once, meet, stop_cleanly
from tests.server import FOREBAY, PATIENCE, eventually


@pytest.fixture
def patching_app(write, write_app):
    def write_files(code=""):
        write_app("wsgi", PRELUDE + textwrap.dedent(code))
        write("patching.py", PATCH + "from main import app")
        return "patching:app"

    return write_files


@pytest.fixture
def check(tmp_path):
    def run(*arguments, **options):
        command = [*FOREBAY, "check", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    return run


def allow_800_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (800, 800))


def test_one_worker_holds_more_requests_than_it_could_have_threads(serve_gevent):
    server = serve_gevent("--workers", 1)

    assert len(meet(server, 300)) == 1
    assert "(gevent): 1 worker with 1 to " in server.log()
    assert " greenlets, sized for" in server.log()
    stop_cleanly(server)


@pytest.mark.parametrize("options", [(), ("--interface", "wsgi"), ("--no-preload",)])
def test_an_app_that_patches_itself_is_detected(serve, patching_app, options):
    server = serve(patching_app("import requests, ssl"), "--workers", 1, *options)

    assert len(meet(server, 20)) == 1
    assert "(gevent, detected)" in server.log()
    stop_cleanly(server)


def test_patching_twice_is_harmless(serve, patching_app):
    server = serve(patching_app("import requests"), "--workers", 1, *GEVENT)

    assert len(meet(server, 5)) == 1
    stop_cleanly(server)


def test_one_thread_keeps_an_app_that_patches_itself_on_the_main_thread(serve, patching_app):
    code = "action(lambda: gevent.sleep(0.01) or gevent.getcurrent().parent is None)"
    server = serve(patching_app(code), "--threads", 1)

    assert server.get("/<lambda>").json() is True
    assert "(WSGI)" in server.log()
    assert server.command("reload").returncode == 0
    stop_cleanly(server)


def test_an_app_that_leaves_threads_unpatched_keeps_them(check, write):
    write("main.py", PATCH.replace("()", "(thread=False)") + "app = lambda environ, start: []")

    assert "interface  WSGI\n" in check("main:app").stdout


def test_check_prints_the_plan_within_the_descriptor_limit(check, patching_app):
    result = check(patching_app(), "--threads", "8", preexec_fn=allow_800_descriptors)

    assert "interface  gevent, detected\n" in result.stdout
    assert "1 to 200 greenlets per worker, and at most 200 in all" in result.stdout
    assert "--threads is unused" in result.stderr


def test_a_cap_above_the_descriptor_limit_names_ulimit(check, patching_app):
    result = check(patching_app(), "--max-concurrency", "300", preexec_fn=allow_800_descriptors)

    assert "at most 200 in the app at once" in result.stdout
    assert "raise it to 1200 with ulimit -Hn" in result.stderr


LATE_PATCH = """
import sys, threading, time

@action
def patch():
    from gevent import monkey
    monkey.patch_all()
    before = set(sys.modules)
    time.sleep(0.001)
    return sorted(set(sys.modules) - before)

@action
def together():
    journal.add("here")
    while len(journal.find("here")) < 4:
        time.sleep(0.01)
    return threading.get_native_id()
"""


def test_patching_in_the_post_fork_hook_is_refused(launch, write, write_app):
    write("forebay.toml", "[hooks]\npost-fork = 'main:hook'")
    app = write_app("wsgi", "def hook(): " + PATCH)

    server = launch(app, "--bind", "127.0.0.1:0")

    assert server.wait() == 3
    assert "use --interface gevent" in server.log()


def test_after_a_patch_in_a_request_new_threads_still_serve(serve_wsgi):
    server = serve_wsgi("--workers", 1, "--threads", "auto", code=LATE_PATCH)
    assert server.get("/patch").json() == [], "threads that import these at once can hang"

    assert len(set(all_at_once(server, ["/together"] * 4))) == 4

    server.wait_for_log("use --interface gevent")
    assert server.stop() == 0
    assert "Traceback" not in server.log()
    assert "SIGKILL" not in server.log()


def test_without_gevent_the_extra_is_named(launch, write, write_app):
    write("gevent.py", "raise ModuleNotFoundError(\"No module named 'gevent'\")")

    server = launch(write_app("wsgi"), "--bind", "127.0.0.1:0", *GEVENT)

    assert server.wait() == 2
    assert "pip install gevent" in server.log()


def test_an_asgi_app_is_refused(check, write_app):
    result = check(write_app("asgi"), *GEVENT)

    assert result.returncode == 3
    assert "is ASGI, and gevent runs only WSGI apps" in result.stderr


def test_a_reload_cannot_change_to_gevent(serve_wsgi, write_app):
    server = serve_wsgi()
    write_app("wsgi", PATCH)

    result = server.command("reload")

    assert result.returncode == 3
    assert "the app is now patched by gevent; restart forebay" in result.stderr
    assert server.get("/pid").status_code == 200


@pytest.mark.parametrize("patcher", ["script", "sitecustomize"])
def test_the_patches_may_come_before_forebay(launch, write, patching_app, tmp_path, patcher):
    start = f"import forebay; forebay.serve({patching_app()!r}, bind='127.0.0.1:0', workers=1)"
    write("run.py", PATCH + start if patcher == "script" else start)
    write("sitecustomize.py", PATCH if patcher == "sitecustomize" else "")
    server = launch(command=[sys.executable, "run.py"], env={"PYTHONPATH": str(tmp_path)})
    server.wait_until_ready()

    assert len(meet(server, 5)) == 1
    os.kill(server.get("/pid").json(), signal.SIGKILL)
    server.wait_for_log("was killed by SIGKILL")
    assert server.command("reload").returncode == 0
    assert server.get("/pid").status_code == 200
    assert server.stop() == 0
    assert "Traceback" not in server.log()


# Preloading


def test_workers_forked_from_an_idle_hub_each_have_their_own(serve_gevent):
    code = """
    import requests, socket
    gevent.spawn(gevent.sleep, 0.001).join()
    subprocess.run("true")

    @action
    def use_the_hub():
        socket.getaddrinfo("localhost", 80)
        subprocess.run("true", check=True)
        return os.getpid()
    """
    server = serve_gevent("--workers", 2, code=code)

    eventually(lambda: len(set(all_at_once(server, ["/use_the_hub"] * 8))) == 2)
    assert "; preloaded" in server.log()
    stop_cleanly(server)


@pytest.mark.parametrize(
    ("code", "hazard"),
    [
        ("gevent.spawn(time.sleep, 99)", "leaves greenlet"),
        ("gevent.spawn_later(99, print)", "leaves greenlet"),
        ("gevent.spawn_raw(time.sleep, 99)", "a timer or callback in gevent's hub"),
        ("gevent.get_hub().loop.timer(99).start(print)", "a timer or callback in gevent's hub"),
        ("threading.Thread(target=time.sleep, args=[99], daemon=True).start()", "leaves thread"),
        ("gevent.get_hub().threadpool.apply(int)", "thread"),
    ],
)
def test_work_left_in_the_hub_prevents_preloading(check, patching_app, code, hazard):
    *_, preload = check(patching_app(code), timeout=PATIENCE).stdout.splitlines()

    assert "no: " in preload
    assert hazard in preload


def test_a_greenlet_from_the_import_runs_in_the_worker(serve_gevent, journal):
    server = serve_gevent(code="gevent.spawn(lambda: journal.add('ran', os.getpid()))")

    assert int(journal.wait("ran")) == server.get("/pid").json()
