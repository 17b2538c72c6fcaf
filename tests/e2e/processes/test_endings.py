import os
import signal

import psutil
import pytest

from forebay._native import LINUX_CALLS
from tests.e2e.processes.tables import (
    IDLE,
    descendants,
    pid_of,
    printed,
    shell,
    until,
    wait_for_lines,
    wait_until_gone,
)
from tests.server import is_alive

# It leaves a child, and a daemon that has no parent, session or descriptor of the server's.
# Only Linux can adopt the daemon.
FAMILY = f"""
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for is_daemon in (False, {LINUX_CALLS}):
    if os.fork() == 0:
        if is_daemon:
            os.setsid()
            os.fork() and os._exit(0)
        os.write(1, b"%d\\n" % os.getpid())
        break
else:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.write(1, b"%d\\n" % os.getpid())
os.closerange(0, 1024)
time.sleep(600)
"""
POLITE = f"trap 'echo ending; {until('go')}; echo ended; exit' TERM; echo began; {until('never')}"


@pytest.fixture
def family(serve_with):
    process = {"name": "a", "command": ["python", "-c", FAMILY]}
    server = serve_with(process, flags=("--graceful-timeout", "500ms"))
    return server, [*map(int, wait_for_lines(server, "a", 3))]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGQUIT])
def test_nothing_is_left_when_a_stop_is_over(family, number):
    server, pids = family

    server.process.send_signal(number)

    assert server.wait() == 0
    assert not any(map(is_alive, pids))


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_nothing_outlives_a_killed_supervisor(family, send):
    server, pids = family
    everything = descendants(server)

    send(server.process.pid, signal.SIGKILL)

    assert set(pids) <= set(everything)
    wait_until_gone(everything)


def test_what_a_killed_process_leaves_has_gone_before_its_next_run(family):
    server, pids = family
    pid = pid_of(server, "a")

    os.kill(pid, signal.SIGKILL)

    pid_of(server, "a", other_than=pid)
    assert not any(map(is_alive, pids))
    assert "process a was killed by SIGKILL" in server.log()


def test_a_killed_keeper_takes_its_program_along(serve_with):
    server = serve_with(shell("a", "sleep 600 & echo $!; wait"))
    [child], pid = wait_for_lines(server, "a"), pid_of(server, "a")

    psutil.Process(pid).parent().kill()

    wait_until_gone([pid, child])
    pid_of(server, "a", other_than=pid)


def test_ctrl_c_reaches_it_only_as_term_and_its_last_words_are_logged(serve_with, write):
    server = serve_with(shell("a", POLITE))
    wait_for_lines(server, "a")
    workers = server.pids("forebay-worker")

    server.signal_group(signal.SIGINT)
    wait_for_lines(server, "a", 2)
    wait_until_gone(workers)
    write("go", "")

    assert server.wait() == 0
    assert printed(server, "a") == ["began", "ending", "ended"]


def test_a_stop_names_the_one_that_it_has_to_kill(serve_with):
    process = shell("a", f"trap '' TERM; echo began; {IDLE}")
    server = serve_with(process, flags=("--graceful-timeout", "200ms"))
    wait_for_lines(server, "a")

    result = server.command("stop")

    assert "(--graceful-timeout):\nprocess a" in result.stdout
