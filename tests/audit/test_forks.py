import sys
import textwrap

import pytest

from forebay._native import LINUX_CALLS

needs_proc = pytest.mark.linux("only /proc shows it, so elsewhere no app is forked unasked")


@pytest.fixture
def hazards(audit):
    """What the findings against a fork say. `after` runs in the app's process, after the audit."""

    def find(app, after="pass", **variables):
        steps = [
            "import os, socket, sqlite3, subprocess, sys, threading",
            textwrap.dedent(app),
            f"def after_the_audit():\n{textwrap.indent(textwrap.dedent(after), '    ')}",
        ]
        return [it.text for it in audit("\n".join(steps), **variables) if it.kind == "no fork"]

    return find


def test_harmless_leftovers(hazards):
    app = """
        log = open("app.log", "a")
        unconnected = socket.socket()
        memory = sqlite3.connect(":memory:")
        subprocess.run(["true"])
        finished = subprocess.Popen(["true"], stdout=subprocess.PIPE)
        finished.wait()
        output = open(os.dup(1), "w")
        thread = threading.Thread(target=int)
        thread.start()
        thread.join()
        garbage = [socket.socketpair()]
        garbage.append(garbage)
        del garbage
    """

    assert hazards(app) == []


def test_frameworks_and_numpy_leave_nothing(hazards):
    app = """
        import django.core.wsgi, django.core.asgi, fastapi, flask, numpy.random
        apps = fastapi.FastAPI(), flask.Flask("app")
    """

    assert hazards(app, OMP_NUM_THREADS="1") == []


@pytest.mark.parametrize(
    ("app", "hazard"),
    [
        ("ends = os.pipe()", "a pipe"),
        ("import multiprocessing as mp; queue = mp.get_context('fork').Queue()", "a pipe"),
        pytest.param("event = os.eventfd(0)", "(eventfd)", marks=needs_proc),
        pytest.param("import select; poll = select.epoll()", "(eventpoll)", marks=needs_proc),
    ],
)
def test_descriptor_that_carries_messages_within_the_process(hazards, app, hazard):
    [found] = hazards(app)

    assert hazard in found


def test_thread(hazards):
    app = "threading.Thread(target=threading.Event().wait, name='poller', daemon=True).start()"

    assert hazards(app) == ["leaves thread poller running"]


@needs_proc
def test_thread_unknown_to_python(hazards):
    app = """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
    """

    [hazard] = hazards(app)

    assert hazard.startswith("leaves native thread ")


def test_child_process(hazards):
    app = "child = subprocess.Popen(['cat'], stdin=subprocess.PIPE)"

    [hazard] = hazards(app, after="child.communicate()")

    assert hazard.startswith("leaves child process cat running")


def test_connected_socket_is_found_and_left_as_it_was(hazards, workspace):
    app = """
        server = socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(server.getsockname())
        open("port", "w").write(str(server.getsockname()[1]))
        socket.setdefaulttimeout(5)
    """
    after = "assert os.get_blocking(client.fileno()) and client.send(b'x') == 1"

    found = hazards(app, after=after)

    assert found == [
        f"leaves a connected socket (127.0.0.1:{(workspace.path / 'port').read_text()})"
    ]


@pytest.mark.parametrize("statement", ["", "create table t (x)"])
def test_sqlite_file_whether_written_or_not(hazards, workspace, statement):
    app = f"db = sqlite3.connect('data'); db.execute({statement!r})"

    has_path = LINUX_CALLS or sys.platform == "darwin"
    name = f"{workspace.path}/data" if has_path else "descriptor 3"

    assert hazards(app) == [f"leaves an open SQLite file ({name})"]


def test_sqlite_keeps_its_lock(audit, workspace):
    workspace.write(
        "rival.py", "import sqlite3; sqlite3.connect('data', timeout=0).execute('drop table t')"
    )
    app = """
    import sqlite3, subprocess, sys
    db = sqlite3.connect('data'); db.executescript('create table t (x); begin exclusive')
    def after_the_audit():
        assert b"locked" in subprocess.run([sys.executable, "rival.py"], capture_output=True).stderr
    """

    assert [finding.kind for finding in audit(app)] == ["exclusive"]


def test_djangos_connection_is_closed(hazards):
    app = """
        from django.conf import settings
        from django.core.cache import cache
        from django.db import connection
        settings.configure(
            DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "data"}}
        )
        connection.cursor().execute("create table t (x)")
    """

    assert hazards(app, after="connection.cursor().execute('select x from t')") == []
