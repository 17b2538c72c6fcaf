"""Getting to "ready", or failing to, from the command and from `forebay.serve()`."""

import socket
import sys

import pytest

from forebay._native import LINUX_CALLS
from tests.e2e.helpers.clients import head, read_reply
from tests.server import PATIENCE

ANY_PORT = ("--bind", "127.0.0.1:0")


@pytest.mark.parametrize(
    ("app", "message"),
    [
        ("mysit.wsgi", "no module 'mysit' in the current directory; did you mean 'mysite'?"),
        ("mysite.wsgi:app", "mysite.wsgi has no 'app'; it has 'application' (WSGI)"),
    ],
    ids=["module", "attribute"],
)
def test_misnamed_app_gets_one_line(launch, write, tmp_path, app, message):
    (tmp_path / "mysite").mkdir()
    write("mysite/__init__.py", "")
    write("mysite/wsgi.py", "def application(environ, start_response): ...")

    server = launch(app, *ANY_PORT, "--workers", 3)

    assert server.wait() == 3
    [line] = server.log().splitlines()
    assert line.endswith(message)


@pytest.mark.parametrize("preload", ["--preload", "--no-preload"])
def test_error_at_import_is_shown_once_without_the_servers_frames(launch, write, preload):
    write("main.py", "settings = {}\nsettings['SECRET_KEY']")

    server = launch("main:app", *ANY_PORT, "--workers", 3, preload)

    assert server.wait() == 3
    assert server.log().count("KeyError: 'SECRET_KEY'") == server.log().count('File "') == 1
    assert server.pids() == []


def test_crash_at_import_is_not_a_crash_loop(launch, write_app, journal):
    server = launch(write_app("wsgi", "journal.add('imported'); os._exit(9)"), *ANY_PORT)

    assert server.wait() == 3
    assert "exited with status 9" in server.log()
    assert len(journal.find("imported")) == 1


def test_port_in_use_names_its_owner_before_any_import(serve_wsgi, launch, write):
    owner = serve_wsgi()
    write("other.py", "print('imported')")

    server = launch("other:app", "--port", owner.port)

    assert server.wait() != 0
    [line] = server.log().splitlines()
    assert f"127.0.0.1:{owner.port} is in use{' by pid' * LINUX_CALLS}" in line


def test_early_request_waits_until_the_app_is_ready(launch, write_app, interface, journal):
    app = write_app(interface, "journal.add('importing'); journal.wait('release')")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = launch(app, "--bind", f"fd://{listener.fileno()}", pass_fds=[listener.fileno()])
        journal.wait("importing")

        with socket.create_connection(listener.getsockname(), PATIENCE) as connection:
            connection.sendall(head("GET", "/pid"))
            assert "ready on" not in server.log()
            journal.add("release")

            assert read_reply(connection)[0] == 200


def test_directory_path_and_variables_reach_the_app(serve, write, write_app, tmp_path):
    for name in ("site", "library"):
        (tmp_path / name).mkdir()
    write("library/shared.py", "")
    write("app.env", "FROM_FILE=file\nOVERRIDDEN=file")
    code = """
        import shared

        @action
        def seen():
            return [os.path.basename(os.getcwd()), *map(os.getenv, ["FROM_FILE", "OVERRIDDEN"])]
        """
    app = write_app("wsgi", code)
    (tmp_path / "main.py").rename(tmp_path / "site/main.py")

    server = serve(
        app,
        *("--chdir", "site", "--pythonpath", "../library"),
        *("--env-file", "app.env", "--env", "OVERRIDDEN=flag"),
    )

    assert server.get("/seen").json() == ["site", "file", "flag"]


def test_serve_function_serves_its_own_script_and_returns(launch, write_app, interface, journal):
    code = """
        if __name__ == "__main__":
            import forebay, signal

            # A shell's background job starts with it ignored.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            forebay.serve("main:app", port=0, workers=2, max_body_size=10)
            journal.add("returned", signal.getsignal(signal.SIGINT) is signal.default_int_handler)
        """
    write_app(interface, code)

    server = launch("main.py", command=[sys.executable])
    server.wait_until_ready()

    assert server.get("/pid").json() in server.pids("forebay-worker")
    assert server.request("POST", "/digest", content=bytes(11)).status_code == 413
    assert server.stop() == 0
    assert journal.find("returned") == ["True"]
    assert server.pids() == []


def test_serve_function_without_a_main_guard_says_so(launch, write_app):
    write_app("wsgi", "import forebay; forebay.serve('main:app', port=0)")

    server = launch("main.py", command=[sys.executable])

    assert server.wait() == 3
    assert '__name__ == "__main__"' in server.log().splitlines()[-1]


def test_demo_serves_with_no_app_of_ones_own(serve):
    assert serve("demo").get("/").status_code == 200


def test_a_python_that_is_reached_through_a_link_is_not_taken_for_the_app(serve_wsgi, tmp_path):
    (tmp_path / "python").symlink_to(sys.base_prefix)

    server = serve_wsgi(env={"PYTHONHOME": str(tmp_path / "python")})

    assert "1 or more workers, each with 1 to 256 threads" in server.log()
