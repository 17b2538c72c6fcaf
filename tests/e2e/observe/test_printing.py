"""What the app prints, when the server's stdout or stderr is a pipe or a socket."""

import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.helpers.clients import read_reply
from tests.e2e.helpers.monitoring import ADMIN, metrics
from tests.server import PATIENCE, eventually

RAW = b"raw \xff\x1b[31m\r\n\n  indented\n"
PRINTER = f"""
import atexit, signal

atexit.register(os.write, 1, b"exiting")

@action
def flood(stream, lines):
    with open(int(stream), "wb", closefd=False) as file:
        file.write(b"".join(b"%099d\\n" % number for number in range(int(lines))))

@action
def crash():
    os.write(1, {RAW!r})
    os.write(2, b"last words\\n")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def serve_printer(launch, write_app):
    """The log cannot tell the port, so the server is given a socket."""

    def start(*arguments, **streams):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            descriptor = listener.fileno()
            arguments = ("--bind", f"fd://{descriptor}", "--workers", 1, *arguments)
            server = launch(
                write_app("wsgi", PRINTER), *arguments, pass_fds=[descriptor], **streams
            )
            server.port = listener.getsockname()[1]
        return server

    return start


@pytest.fixture(params=["pipe", "socket"])
def unread(request):
    ends = os.pipe() if request.param == "pipe" else [it.detach() for it in socket.socketpair()]
    yield ends[1]
    for end in ends:
        os.close(end)


def flood(server, stream, lines):
    return read_reply(server.begin(f"/flood?stream={stream}&lines={lines}"))[0]


def test_stalled_reader_holds_up_no_request_or_stop(serve_printer, unread):
    server = serve_printer(stdout=unread, stderr=unread)

    assert [flood(server, stream, 20_000) for stream in (1, 2)] == [200, 200]
    assert server.stop() == 0


def test_what_a_stalled_reader_misses_is_counted(serve_printer, unread):
    server = serve_printer(*ADMIN, stdout=unread)

    assert flood(server, 1, 300_000) == 200

    eventually(lambda: 100_000 < metrics(server)["log_lines_dropped_total"] < 300_000)


def test_text_reaches_its_own_stream_unchanged_through_a_crash_and_a_stop(serve_printer):
    server = serve_printer(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    with ThreadPoolExecutor() as pool:
        output = pool.submit(server.process.communicate, timeout=PATIENCE)

        assert flood(server, 1, 30_000) == 200
        assert read_reply(server.begin("/crash"))[0] == 502
        assert read_reply(server.begin("/pid"))[0] == 200
        server.process.send_signal(signal.SIGTERM)
        stdout, stderr = output.result()

    printed = b"".join(b"%099d\n" % number for number in range(30_000)) + RAW
    assert stdout.startswith(printed)
    assert stdout.removeprefix(printed) in (b"exiting", b"exiting" * 2)
    assert b"\nlast words\n" in stderr


def test_failed_start_loses_nothing_that_was_printed(launch, write):
    write("main.py", "print('importing')\nimport missing_module")
    server = launch("main:app", "--port", 0, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    output, _ = server.process.communicate(timeout=PATIENCE)

    assert b"importing" in output.splitlines()
    assert b"missing_module" in output
