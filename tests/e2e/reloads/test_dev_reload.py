"""`--reload`: following saves, and showing a broken one to the developer alone."""

import socket
import tempfile

import httpx

from tests.e2e.helpers.clients import wait_for_the_front
from tests.e2e.helpers.releases import (
    GATE,
    read_release,
    release,
    running,
    under_load,
    wait_for_release,
)
from tests.server import PATIENCE, eventually

BROKEN = "raise LookupError('secret'.upper())"
FORWARDING_HEADERS = {
    "Forwarded": "for=127.0.0.1",
    "X-Forwarded-For": "127.0.0.1",
    "X-Real-IP": "127.0.0.1",
    "Via": "1.1 proxy",
}


def shows_traceback(reply):
    return any(word in reply.text for word in ("Traceback", "SECRET", "main.py"))


def test_requests_wait_for_the_saved_code(serve_wsgi, write_app, journal):
    server = serve_wsgi("--reload", code=release("old"))

    with under_load(server, clients=1) as replies:
        write_app("wsgi", release("new", GATE))
        journal.wait("importing")
        waiting = server.begin("/release")
        wait_for_the_front(server)
        journal.add("go")

        assert read_release(waiting) == "new"
    assert set(replies) <= {"old", "new"}


def test_broken_save_shows_its_traceback_until_the_next_save(serve_each, write_app, interface):
    server = serve_each("--reload", code=release("old"))

    write_app(interface, BROKEN)
    wait_for_release(server, 500)

    reply = server.get("/release")
    assert reply.headers["content-type"].startswith("text/plain")
    assert "Traceback" in reply.text
    assert "LookupError: SECRET" in reply.text
    write_app(interface, "def (")
    eventually(lambda: "SyntaxError" in server.get("/release").text, server.log)
    write_app(interface, release("new"))
    wait_for_release(server, "new")


def test_request_that_waited_for_a_broken_save_gets_its_traceback(serve_wsgi, write_app, journal):
    server = serve_wsgi("--reload", code=release("old"))
    write_app("wsgi", f"{GATE}\n{BROKEN}")
    journal.wait("importing")
    waiting = server.begin("/release")
    wait_for_the_front(server)

    journal.add("go")

    assert read_release(waiting) == 500


def test_traceback_is_kept_from_clients_that_may_be_behind_a_proxy(serve_wsgi, write_app):
    # pytest's own folders can be too long for the name of a socket.
    with tempfile.TemporaryDirectory() as folder:
        server = serve_wsgi("--reload", "--bind", f"unix:{folder}/http", code=release("old"))
        write_app("wsgi", BROKEN)
        wait_for_release(server, 500)

        replies = {
            name: server.get("/", headers={name: value})
            for name, value in FORWARDING_HEADERS.items()
        }
        transport = httpx.HTTPTransport(uds=f"{folder}/http")
        with httpx.Client(transport=transport, timeout=PATIENCE, trust_env=False) as client:
            replies["Unix socket"] = client.get("http://localhost/")

    assert {reply.status_code for reply in replies.values()} == {500}
    assert [name for name, reply in replies.items() if shows_traceback(reply)] == []
    assert shows_traceback(server.get("/"))


def test_app_that_is_broken_at_the_start_recovers(launch, write_app, interface):
    """The test binds, since no ready line will tell it the port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptor = listener.fileno()
        app = write_app(interface, BROKEN)
        server = launch(app, "--reload", "--bind", f"fd://{descriptor}", pass_fds=[descriptor])
        server.url = f"http://127.0.0.1:{listener.getsockname()[1]}"

    reply = server.get("/release")

    assert (reply.status_code, shows_traceback(reply)) == (500, True)
    write_app(interface, release("new"))
    wait_for_release(server, "new")
    assert server.stop() == 0


def test_module_that_is_imported_by_a_request_counts(serve_wsgi, write):
    write("lazy.py", "NAME = 'old'")
    code = """
        @action
        def release():
            import lazy
            return lazy.NAME
    """
    server = serve_wsgi("--reload", code=code)
    assert running(server) == "old"

    write("lazy.py", "NAME = 'new'")

    wait_for_release(server, "new")


def test_file_that_is_added_or_deleted_counts(serve_wsgi, write, tmp_path):
    code = """
        import glob

        plugins = glob.glob("plugins/*.py")

        @action
        def release():
            return plugins
    """
    server = serve_wsgi("--reload", code=code)

    (tmp_path / "plugins").mkdir()
    plugin = write("plugins/first.py", "")
    wait_for_release(server, ["plugins/first.py"])
    plugin.unlink()
    wait_for_release(server, [])


def test_without_the_option_no_client_sees_a_traceback(serve_wsgi, write_app):
    """Not even with no worker left, and none able to start."""
    server = serve_wsgi(
        *("--workers", 1, "--no-preload", "--queue-timeout", "2s"),
        code="@action\ndef crash(): os._exit(1)",
    )
    write_app("wsgi", BROKEN)
    assert server.command("reload").returncode == 3
    assert server.get("/crash").status_code == 502
    server.wait_for_log("LookupError: SECRET", 2)

    reply = server.get("/pid")

    assert (reply.status_code, shows_traceback(reply)) == (503, False)


def test_save_that_fails_only_beside_the_old_worker_is_tried_again(serve_wsgi, write_app, journal):
    lock = (
        'import fcntl; lock = open("lock", "w"); fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)'
    )
    server = serve_wsgi("--reload", code=release("old", lock))
    server.begin("/hold")
    journal.wait("held")

    write_app("wsgi", release("new", lock))
    server.wait_for_log("BlockingIOError")
    journal.add("release")

    wait_for_release(server, "new")


DJANGO = """
from django.conf import settings
from django.core.{interface} import get_{interface}_application
from django.shortcuts import render
from django.urls import path

engines = [
    {{"BACKEND": "django.template.backends.django.DjangoTemplates", "DIRS": ["pages"]}},
    {{"BACKEND": "django.template.backends.jinja2.Jinja2", "DIRS": ["jinja"]}},
]
settings.configure(ROOT_URLCONF="main", ALLOWED_HOSTS=["*"], TEMPLATES=engines)
urlpatterns = [path("<name>", lambda request, name: render(request, name))]
app = get_{interface}_application()
"""


def test_django_shows_a_saved_template(serve, write, tmp_path, interface):
    write("main.py", DJANGO.format(interface=interface))
    for folder in ("pages", "jinja"):
        (tmp_path / folder).mkdir()
    server = serve("main:app", "--reload")
    assert server.get("/page.html").status_code == 500

    for text in ("first", "second"):
        write("pages/page.html", "{% include 'part.txt' %}")
        write("pages/part.txt", text)
        write("jinja/other.html", text)

        assert server.get("/page.html").text == server.get("/other.html").text == text
