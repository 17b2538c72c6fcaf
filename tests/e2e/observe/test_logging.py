"""The server's log, which must never get in the way of serving."""

import os
import signal
import socket
import subprocess

import pytest

from tests.e2e.helpers.clients import head, read_reply

FAIL = """
@action
def fail(size=1):
    raise LookupError("x" * int(size))
"""


@pytest.fixture
def serve_with_log(launch, write_app, interface):
    """The log cannot tell the port, so the server is given a socket."""

    def start(log):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            descriptor = listener.fileno()
            app = write_app(interface, FAIL)
            server = launch(app, "--bind", f"fd://{descriptor}", pass_fds=[descriptor], stderr=log)
            server.port = listener.getsockname()[1]
        return server

    return start


def fail_many_times(server, count):
    connection = server.connect()
    for _ in range(count):
        connection.sendall(head("GET", "/fail?size=10000"))
        assert read_reply(connection)[0] == 500


def test_blocked_log_pipe_holds_up_no_request_replacement_or_stop(serve_with_log, journal):
    server = serve_with_log(subprocess.PIPE)

    fail_many_times(server, 300)
    held = server.begin("/hold")
    os.kill(int(journal.wait("held")), signal.SIGKILL)

    assert read_reply(held)[0] == 502
    assert read_reply(server.begin("/pid"))[0] == 200
    assert server.stop() == 0


def test_log_says_that_lines_were_dropped_once_it_is_read_again(serve_with_log):
    server = serve_with_log(subprocess.PIPE)

    fail_many_times(server, 300)

    assert any(b"log lines were dropped" in line for line in server.process.stderr)


def test_log_pipe_without_a_reader_does_not_end_the_server(serve_with_log):
    reader, writer = os.pipe()
    server = serve_with_log(writer)
    os.close(writer)
    os.close(reader)

    fail_many_times(server, 3)

    assert server.stop() == 0


def test_app_that_reconfigures_logging_and_the_server_leave_each_other_alone(serve_each, tmp_path):
    code = """
import logging, logging.config

assert not logging.root.handlers
logging.config.dictConfig({"version": 1, "disable_existing_loggers": True})
logging.basicConfig(filename="app.log", format="%(message)s", level="INFO")
sys.stderr = open(os.devnull, "w")

@action
def log():
    logging.info("the app's line")
"""
    server = serve_each(code=FAIL + code)

    server.get("/log")
    server.get("/fail")
    server.stop()

    assert (tmp_path / "app.log").read_text() == "the app's line\n"
    assert "LookupError" in server.log()
    assert "the app's line" not in server.log()


def test_traceback_goes_to_the_log_and_not_to_the_client(serve_each):
    server = serve_each(code=FAIL)

    reply = server.get("/fail?size=0005")
    server.stop()

    assert reply.status_code == 500
    assert "LookupError" not in reply.text
    assert "GET /fail failed" in server.log()
    assert server.log().count("LookupError: xxxxx") == 1
    assert "size=0005" not in server.log()


def test_print_reaches_the_output_at_once(serve_each):
    server = serve_each(code="@action\ndef speak(): print('from the app')")

    server.get("/speak")

    assert "from the app\n" in server.log()


def test_what_the_import_printed_is_not_repeated_by_each_fork(serve_wsgi):
    server = serve_wsgi("--workers", 2, "--preload", code="print('from the import')")

    server.stop()

    assert server.log().count("from the import") == 1


def test_bad_requests_cannot_flood_the_log(serve_wsgi):
    server = serve_wsgi()

    for _ in range(100):
        with server.connect(b"nonsense\r\n\r\n") as connection:
            assert read_reply(connection)[0] == 400
    server.stop()

    assert 0 < server.log().count("malformed") < 50
