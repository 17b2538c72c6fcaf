"""What a server does without Linux's own calls, and that the `portable` build makes none."""

import re
import subprocess
import sys

import pytest

from forebay._native import LINUX_CALLS
from tests.e2e.processes.tables import IDLE, shell, toml, wait_for_lines
from tests.server import FOREBAY, PATIENCE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="strace is Linux's")

APP = """
import ctypes, subprocess
log = open("app.log", "a")
finished = subprocess.Popen(["true"])

def app(environ, start_response):
    if environ["PATH_INFO"] == "/hog":
        ctypes.PyDLL(None).sleep(3)
    start_response("200 OK", [])
    return [environ["wsgi.input"].read()]
"""
# A whole server makes each of these on Linux, which shows that the patterns find them.
USUAL = (
    # The exception is mimalloc's.
    r'"/proc/(?!sys/vm/)',
    r"^memfd_create",
    r"^prctl\(PR_SET_NAME, \"forebay-(front|keeper|app|worker|sampler)",
    r"^prctl\(PR_SET_CHILD_SUBREAPER",
    r"^prctl\(PR_SET_PDEATHSIG",
    r"^tgkill",
    r"^accept4\(.*SOCK_NONBLOCK",
    r"^clock_gettime\((0x|-|MAKE_PROCESS)",
    r"^sched_[gs]etaffinity",
    r"F_SETSIG",
    r"F_SETPIPE_SZ",
    r"F_ADD_SEALS",
    r"MSG_CMSG_CLOEXEC",
    r"O_PATH",
    r"O_TMPFILE",
    r"^--- SIGRT",
)
OTHERS = (
    r'"/sys/fs/',
    r"^prctl\(PR_SET_DUMPABLE",
    r"^(pidfd_\w+|inotify_\w+|signalfd4?|timerfd_\w+|splice|sendfile|openat2|statfs|io_uring_\w+)\(",
    r"sun_path=@",
    r"MADV_REMOVE",
    r"SIOCOUTQ|TIOCOUTQ|TCP_NOTSENT_LOWAT",
)


@pytest.fixture
def strace(program, tmp_path):
    (tmp_path / "traces").mkdir()
    return (program("strace"), "-ff", f"--output={tmp_path}/traces/thread", *FOREBAY)


def calls_of_forebay(tmp_path):
    """Other programs may do as they like, once they have been started."""
    for trace in (tmp_path / "traces").iterdir():
        for line in trace.read_text(errors="replace").splitlines():
            if re.match(r'execve\("(?![^"]*python).* = 0$', line):
                break
            yield line


def test_only_the_usual_build_makes_calls_that_only_linux_has(launch, write, strace, tmp_path):
    write("main.py", APP)
    (tmp_path / "files").mkdir()
    write("files/a.txt", "a")
    write("forebay.toml", toml(shell("a", f"echo began; {IDLE}")))
    flags = ("--bind", "127.0.0.1:0", "--static", "/files=files", "--slow-request", "200ms")
    server = launch("main:app", *flags, command=strace, stdout=subprocess.PIPE)
    server.wait_until_ready()
    wait_for_lines(server, "a")

    def run(*command):
        options = {"cwd": tmp_path, "env": server.env, "timeout": 2 * PATIENCE}
        subprocess.run([*strace, *command], check=True, **options)

    assert server.get("/files/a.txt").text == "a"
    assert len(server.request("POST", "/", content=bytes(1_000_000)).content) == 1_000_000
    assert server.get("/hog").status_code == 200
    server.wait_for_log("the GIL is held")
    run("check", "main:app")
    run("status")
    run("profile", "--duration", "1s")
    run("reload")
    run("stop")
    assert server.wait() == 0
    assert not re.search(r"Z (warning|error): (?!.* is slow)", server.log()), server.log()

    calls = [*calls_of_forebay(tmp_path)]
    if LINUX_CALLS:
        assert [it for it in USUAL if not any(map(re.compile(it).search, calls))] == []
    else:
        assert {*filter(re.compile("|".join(USUAL + OTHERS)).search, calls)} == set()
