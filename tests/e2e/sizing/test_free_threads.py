"""On free-threaded Python, one worker's threads compute side by side."""

import subprocess
import sysconfig

import pytest

from tests.e2e.helpers.clients import read_reply

pytestmark = pytest.mark.skipif(
    not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL"
)

GIL_IS_OFF = "the GIL is off, so a worker's threads run in parallel"
OLD_EXTENSION = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "old"};
PyMODINIT_FUNC PyInit_old(void) { return PyModuleDef_Init(&definition); }
"""
# Under a GIL that is never handed over, the first to spin would keep the second out for good.
MEETING = """
import sys
sys.setswitchinterval(3600)
ARRIVED = []

def meet():
    ARRIVED.append(os.getpid())
    while len(ARRIVED) < 2:
        pass
    return str(len(set(ARRIVED)))
"""
FRAMEWORKS = {
    "flask": "from flask import Flask\napp = Flask(__name__)\n",
    "fastapi": "from fastapi import FastAPI\napp = FastAPI()\n",
}
COMPUTING = """
@action
def compute():
    return sum(range(200_000))

@action
def late():
    import old
"""


@pytest.fixture
def old_extension(write, program, tmp_path):
    """It does not say that it can do without the GIL."""
    include = sysconfig.get_path("include")
    source, built = write("old.c", OLD_EXTENSION), tmp_path / "site-packages/old.so"
    built.parent.mkdir()
    subprocess.run(
        [program("cc"), "-shared", "-fPIC", "-I", include, source, "-o", built], check=True
    )
    return {"PYTHONPATH": str(built.parent), "PYTHONWARNINGS": "ignore"}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_app_with_state_computes_two_requests_at_once_in_one_process(serve, write, framework):
    write("main.py", f"import os\n{FRAMEWORKS[framework]}{MEETING}app.get('/meet')(meet)")
    server = serve("main:app", "--cpu-limit", 2)

    connections = [server.begin("/meet") for _ in range(2)]

    assert [read_reply(it)[0] for it in connections] == [200, 200]
    assert "one process, as" in server.log()
    assert GIL_IS_OFF in server.log()


def test_processes_are_compared_with_threads_under_load(serve_wsgi, load):
    server = serve_wsgi("--cpu-limit", 2, code=COMPUTING)

    with load(server, ["/compute"] * 6) as statuses:
        server.wait_for_log("workers 1 -> 2: processes may serve more than threads do")
        server.wait_for_log("do better: 2 workers served")
        if "hardly do better" in server.log():
            server.wait_for_log("workers 2 -> 1: threads serve as many")

    assert set(statuses) == {200}


def test_an_import_that_turns_the_gil_on_is_named(serve_wsgi, old_extension, load):
    server = serve_wsgi("--cpu-limit", 2, code=f"import old\n{COMPUTING}", env=old_extension)

    assert "the GIL is back on, as main.py:4 leads to the import of old" in server.log()
    assert "leads to the import of old" in server.command("check", "main:app").stdout
    with load(server, ["/compute"] * 6):
        server.wait_for_log("workers 1 -> 2")
    assert "processes may serve more" not in server.log()


def test_so_is_one_that_a_request_makes(serve_wsgi, old_extension, load):
    server = serve_wsgi("--cpu-limit", 2, code=COMPUTING, env=old_extension)
    assert GIL_IS_OFF in server.log()

    assert server.get("/late").status_code == 200

    server.wait_for_log("leads to the import of old")
    with load(server, ["/compute"] * 6):
        server.wait_for_log("workers 1 -> 2")
    assert "processes may serve more" not in server.log()


def test_the_user_can_keep_the_gil_off_or_on(serve_wsgi, old_extension):
    kept_off = serve_wsgi(code="import old", env=old_extension | {"PYTHON_GIL": "0"})
    kept_on = serve_wsgi(code="import old", env=old_extension | {"PYTHON_GIL": "1"})

    assert GIL_IS_OFF in kept_off.log()
    assert "GIL" not in kept_on.log()


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_stacks_are_read_safely_while_their_threads_run(serve, write, load, framework):
    churn = """
def down(depth):
    return sum(down(depth - 1) for _ in range(2)) if depth else 1

@app.get("/churn")
def churn():
    return str(down(13))

@app.get("/endless")
def endless():
    return str(down(60))

@app.get("/pid")
def pid():
    return str(os.getpid())
"""
    write("main.py", f"import os\n{FRAMEWORKS[framework]}{churn}")
    server = serve("main:app", "--workers", 1, "--threads", 4)
    worker = server.get("/pid").text
    server.begin("/endless")

    with load(server, ["/churn"] * 2) as statuses:
        profile = server.command("profile", "--duration", 3)
        listings = [server.command("requests").stdout for _ in range(3)]

    assert "down" in profile.stdout, profile.stderr
    assert any("in down" in it for it in listings)
    assert (set(statuses), server.get("/pid").text) == ({200}, worker)


LONG_CALL = """
import itertools, os

@app.get("/endless")
def endless():
    return str(sum(itertools.repeat(0))) if os.path.exists("go") else "quick"

@app.get("/quick")
def quick():
    return "quick"
"""


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_long_c_call_holds_up_no_other_request_when_it_is_reported(serve, write, framework):
    write("main.py", f"import gc\ngc.disable()\n{FRAMEWORKS[framework]}{LONG_CALL}")
    server = serve("main:app", "--workers", 1, "--threads", 4, "--slow-request", "1s")
    # Python itself stops the threads for some things that are done only once.
    assert [server.get(path).status_code for path in ("/quick", "/endless")] == [200, 200]
    write("go", "")

    server.begin("/endless")

    server.wait_for_log("in endless")
    assert server.get("/quick").status_code == 200


def test_a_thread_that_a_request_starts_is_not_taken_for_later_requests(serve_wsgi):
    server = serve_wsgi(
        code="""
        from concurrent.futures import ThreadPoolExecutor
        from forebay._databases.state import current_holder

        @action
        def holders():
            with ThreadPoolExecutor() as pool:
                return [bool(current_holder()), bool(pool.submit(current_holder).result())]
        """
    )

    assert server.get("/holders").json() == [True, False]


def test_a_computing_request_has_a_stack_while_a_profile_runs(serve, write):
    spin = '@app.get("/spin")\ndef spin():\n    while True: pass\n'
    write("main.py", FRAMEWORKS["flask"] + spin)
    server = serve("main:app", "--workers", 1, "--threads", 4, "--slow-request", "3s")

    with server.in_background("profile", "--duration", "5m") as profile:
        server.begin("/spin")
        server.wait_for_log("in spin")
        profile.kill()
