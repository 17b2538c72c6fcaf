import json
import sys
import textwrap

import pytest

from forebay._app import decide_preload

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="no /proc")


def hazards(workspace, app, before="", after=""):
    steps = [
        "import json, os, socket, sqlite3, subprocess, threading",
        "from forebay._app import ForkAudit",
        before,
        "audit = ForkAudit()",
        app,
        "print(json.dumps(audit.hazards()))",
        after,
    ]
    return json.loads(workspace.output_of("\n".join(map(textwrap.dedent, steps))))


def test_harmless_leftovers(workspace):
    app = """
        log = open("app.log", "a")
        lock = open("app.lock", "w+")
        unconnected = socket.socket()
        memory = sqlite3.connect(":memory:")
        copy = inherited[0].dup()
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

    assert hazards(workspace, app, before="inherited = socket.socketpair()") == []


def test_frameworks_and_numpy_leave_nothing(workspace):
    app = """
        import django.core.wsgi, django.core.asgi, fastapi, flask, numpy.random
        apps = fastapi.FastAPI(), flask.Flask("app")
    """

    assert hazards(workspace, app, before="os.environ['OMP_NUM_THREADS'] = '1'") == []


@pytest.mark.parametrize(
    ("app", "hazard"),
    [
        ("ends = os.pipe()", "a pipe"),
        ("import multiprocessing as mp; queue = mp.get_context('fork').Queue()", "a pipe"),
        pytest.param("event = os.eventfd(0)", "(eventfd)", marks=needs_proc),
        pytest.param("import select; poll = select.epoll()", "(eventpoll)", marks=needs_proc),
    ],
)
def test_descriptor_that_carries_messages_within_the_process(workspace, app, hazard):
    [found] = hazards(workspace, app)

    assert hazard in found


def test_thread(workspace):
    app = "threading.Thread(target=threading.Event().wait, name='poller', daemon=True).start()"

    assert hazards(workspace, app) == ["a running thread (poller)"]


@needs_proc
def test_thread_unknown_to_python(workspace):
    app = """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
    """

    [hazard] = hazards(workspace, app)

    assert hazard.startswith("a native thread (")


@needs_proc
def test_child_process(workspace):
    app = "child = subprocess.Popen(['cat'], stdin=subprocess.PIPE)"

    [hazard] = hazards(workspace, app, after="child.communicate()")

    assert hazard.startswith("a child process (")


def test_connected_socket_is_found_and_left_as_it_was(workspace):
    app = """
        server = socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(server.getsockname())
        open("port", "w").write(str(server.getsockname()[1]))
        socket.setdefaulttimeout(5)
    """
    after = "assert os.get_blocking(client.fileno()) and client.send(b'x') == 1"

    found = hazards(workspace, app, after=after)

    assert found == [f"a connected socket (127.0.0.1:{(workspace.path / 'port').read_text()})"]


@needs_proc
@pytest.mark.parametrize("statement", ["", "create table t (x)"])
def test_sqlite_file_whether_written_or_not(workspace, statement):
    app = f"db = sqlite3.connect('data'); db.execute({statement!r})"

    assert hazards(workspace, app) == [f"an open SQLite file ({workspace.path}/data)"]


def test_sqlite_keeps_its_lock(workspace):
    workspace.write(
        "rival.py", "import sqlite3; sqlite3.connect('data', 0).execute('drop table t')"
    )
    app = "db = sqlite3.connect('data'); db.executescript('create table t (x); begin exclusive')"
    after = """
        import sys
        assert b"locked" in subprocess.run([sys.executable, "rival.py"], capture_output=True).stderr
    """

    assert len(hazards(workspace, app, after=after)) == 1


def test_djangos_connection_is_closed(workspace):
    app = """
        from django.conf import settings
        from django.core.cache import cache
        from django.db import connection
        settings.configure(
            DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "data"}}
        )
        connection.cursor().execute("create table t (x)")
    """

    assert hazards(workspace, app, after="connection.cursor().execute('select x from t')") == []


@pytest.mark.parametrize(
    ("flags", "found", "expected"),
    [
        ([], [], (True, "the app is safe to fork")),
        ([], list("abcde"), (False, "the import left a, b, c and 2 more")),
        (["--preload"], [], (True, "--preload was given")),
        (["--preload"], ["a"], (True, "--preload was given, although the import left a")),
        (["--no-preload"], [], (False, "--no-preload was given")),
    ],
)
def test_preload_decision(workspace, flags, found, expected):
    assert decide_preload(workspace.settings(*flags), found, 0) == expected
