"""Apps that start processes of their own."""

import os
import signal
import subprocess

import pytest

from forebay._native import LINUX_CALLS
from tests.e2e.helpers.clients import read_reply
from tests.server import FOREBAY, eventually

LINGERING_CHILD = """
@action
def fork():
    if os.fork() == 0:
        try:
            journal.wait("dismiss")
        finally:
            os._exit(0)
    return os.getpid()
"""


def test_forked_child_holds_up_no_reply_and_is_left_running_after_its_time(serve_each, journal):
    server = serve_each("--graceful-timeout", "2s", code=LINGERING_CHILD)

    assert server.get("/fork").status_code == 200
    assert server.stop() == 0
    assert f"child process {'forebay-worker' * LINUX_CALLS}" in server.log()
    assert len(server.pids()) == 1
    journal.add("dismiss")


def test_forked_child_does_not_hide_its_workers_death(serve_each, journal):
    server = serve_each("--workers", 1, code=LINGERING_CHILD)
    worker = server.get("/fork").json()
    connection = server.begin("/hold")
    journal.wait("held")

    os.kill(worker, signal.SIGKILL)

    assert read_reply(connection)[0] == 502
    assert server.get("/pid").json() != worker
    assert len(server.pids("forebay-worker")) == 2


def test_forked_child_that_returns_into_the_server_just_exits(serve_each):
    server = serve_each(
        *("--workers", 1),
        code="""
        @action
        def fork(ending):
            if child := os.fork():
                return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if ending == "exit":
                sys.exit(7)
            if ending == "raise":
                raise LookupError
            return "the child's reply"
        """,
    )
    worker = server.get("/pid").json()

    codes = [server.get(f"/fork?ending={ending}").json() for ending in ("return", "exit", "raise")]

    assert codes == [0, 7, 1]
    assert server.get("/pid").json() == worker


def test_children_of_every_kind_can_be_terminated(serve_each):
    server = serve_each(
        *("--workers", 1),
        code="""
        import multiprocessing, subprocess, time

        @action
        def terminate(kind):
            if kind == "subprocess":
                child = subprocess.Popen(["sleep", "60"])
                child.terminate()
                return child.wait()
            child = multiprocessing.get_context(kind).Process(target=time.sleep, args=(60,))
            child.start()
            child.terminate()
            child.join()
            return child.exitcode
        """,
    )
    worker = server.get("/pid").json()

    for kind in ("subprocess", "fork", "spawn", "forkserver"):
        assert server.get(f"/terminate?kind={kind}").json() == -signal.SIGTERM, kind

    assert server.get("/pid").json() == worker
    assert "stopping" not in server.log()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_process_pool_runs_the_apps_own_function(serve_each, method):
    server = serve_each(
        code=f"""
        import multiprocessing

        def square(number):
            return number * number

        @action
        def squares():
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                return pool.map(square, range(4))
        """
    )

    assert server.get("/squares").json() == [0, 1, 4, 9]
    assert server.stop() == 0


def test_program_inherits_no_descriptor_and_default_signal_handling(serve_each, write):
    write(
        "inspect_self.py",
        """
        import json, os, signal

        stops = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGCHLD)
        print(json.dumps({
            "ignored": [stop for stop in stops if signal.getsignal(stop) == signal.SIG_IGN],
            "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
            "descriptors": [fd for fd in range(3, 200) if os.path.exists(f"/dev/fd/{fd}")],
        }))
        """,
    )
    server = serve_each(
        code="""
        import json, subprocess

        @action
        def run():
            command = [sys.executable, "inspect_self.py"]
            return json.loads(subprocess.check_output(command, close_fds=False))
        """
    )

    assert server.get("/run").json() == {"ignored": [], "blocked": [], "descriptors": []}


@pytest.mark.parametrize("loop", ["uvloop", "asyncio"])
def test_event_loop_runs_and_terminates_a_subprocess(serve_asgi, loop):
    server = serve_asgi(
        *("--loop", loop),
        code="""
        import asyncio

        @route
        async def run(scope, receive, send):
            child = await asyncio.create_subprocess_exec("sleep", "60")
            child.terminate()
            await reply(send, b"%d" % await child.wait())
        """,
    )

    assert server.get("/run").json() == -signal.SIGTERM


def test_as_pid_1_the_supervisor_reaps_orphans_quietly(serve_wsgi):
    unshare = ("unshare", "--map-root-user", "--pid", "--fork")
    if subprocess.run(["env", *unshare, "true"], capture_output=True).returncode:
        pytest.skip("this system does not allow a PID namespace")
    server = serve_wsgi(
        command=(*unshare, *FOREBAY),
        code="""
        import subprocess

        @action
        def orphan():
            return int(subprocess.check_output("sleep 0.1 >/dev/null & echo $!", shell=True))

        @action
        def exists(pid):
            try:
                os.kill(int(pid), 0)
            except ProcessLookupError:
                return False
            return True
        """,
    )
    log = server.log()

    orphan = server.get("/orphan").json()

    eventually(lambda: server.get(f"/exists?pid={orphan}").json() is False)
    assert server.log() == log
