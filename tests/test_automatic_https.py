"""`--domain`, with a real authority."""

import base64
import hashlib
import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.browser import chromium_tab
from tests.django_site import PASSWORD, add_superuser, append, run_python
from tests.e2e.helpers.clients import head, read_reply
from tests.e2e.helpers.monitoring import ADMIN, metrics, status
from tests.pebble import Pebble
from tests.server import PATIENCE, eventually

APP = """
def app(environ, start_response):
    start_response("200 OK", [])
    return [environ["wsgi.url_scheme"].encode()]
"""
NAMES = ("one.test", "www.one.test")
GOT = "got a certificate for"
EXPIRY = 'certificate_expiry_timestamp_seconds{name="one.test",source="acme"}'


@pytest.fixture
def pebble(program, tmp_path):
    with closing(Pebble(program, tmp_path / "pebble")) as authority:
        yield authority


@pytest.fixture
def serve_domains(launch, write, pebble, tmp_path):
    write("main.py", APP)

    def start(*arguments, names=NAMES[:1], app="main:app", plain=True, **options):
        binds = [
            f"127.0.0.1:{pebble.https_port}",
            *[f"http://127.0.0.1:{pebble.http_port}"] * plain,
        ]
        server = launch(
            *(app, "--bind", ",".join(binds), "--domain", ",".join(names), *ADMIN, *pebble.options),
            *("--acme-email", "you@one.test", "--state-dir", tmp_path / "state", *arguments),
            **options,
        )
        server.wait_until_ready()
        return server

    return start


def connect(pebble, name="one.test"):
    connection = socket.create_connection(("127.0.0.1", pebble.https_port), PATIENCE)
    return pebble.context().wrap_socket(connection, server_hostname=name)


def serial_at(pebble, name="one.test"):
    with connect(pebble, name) as connection:
        connection.sendall(head("GET", "/"))
        assert read_reply(connection) == (200, b"https")
        return connection.getpeercert()["serialNumber"]


def stored(tmp_path, pattern):
    return sorted((tmp_path / "state/acme").glob(f"*/{pattern}"))


def test_one_command_serves_two_names_and_a_restart_orders_nothing(
    serve_domains, pebble, program, write, tmp_path
):
    write("forebay.toml", '[[route]]\npath = "/.well-known"\ndeny = ["*"]')
    pebble.start()
    server = serve_domains(names=NAMES)
    server.wait_for_log(GOT, 2)

    for name in NAMES:
        curl = [program("curl"), "-sSL", "--noproxy", "*", "--cacert", pebble.root]
        for port in (pebble.http_port, pebble.https_port):
            curl += ["--resolve", f"{name}:{port}:127.0.0.1"]
        assert subprocess.check_output([*curl, f"http://{name}:{pebble.http_port}/"]) == b"https"
    assert pebble.count("Attempting to validate w/ HTTP") >= 2
    modes = {path.stat().st_mode & 0o777 for path in (tmp_path / "state").rglob("*")}
    assert modes == {0o600, 0o700}
    assert "one.test" in server.command("status").stdout.partition("CERTIFICATE")[2]

    serials = [serial_at(pebble, name) for name in NAMES]
    server.stop()
    server = serve_domains(names=(*NAMES, "new.test"))
    assert [serial_at(pebble, name) for name in NAMES] == serials
    server.wait_for_log(f"{GOT} new.test")
    assert (pebble.orders(), pebble.count("POST /sign-me-up")) == (3, 1)


@pytest.mark.parametrize("asks_clients", [False, True])
def test_port_443_alone_is_enough(serve_domains, pebble, authority, asks_clients):
    pebble.start()
    server = serve_domains(*("--client-ca", authority.cafile) * asks_clients, plain=False)

    server.wait_for_log(GOT)

    assert asks_clients or serial_at(pebble)


def test_renewals_under_load_drop_nothing(serve_domains, pebble):
    pebble.start(lifetime=15)
    server = serve_domains()
    server.wait_for_log(GOT)
    serials, stop = set(), threading.Event()

    def with_new_connections():
        while not stop.is_set():
            serials.add(serial_at(pebble))

    def with_one_connection():
        with connect(pebble) as connection:
            while not stop.is_set():
                connection.sendall(head("GET", "/"))
                assert read_reply(connection) == (200, b"https")

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(it) for it in (with_new_connections, with_one_connection) * 2]
        try:
            for count in (2, 3):
                eventually(lambda n=count: len(serials) >= n or any(it.done() for it in clients))
        finally:
            stop.set()

    assert [client.result() for client in clients] == [None] * 4
    assert "error" not in server.log()


def test_failed_renewal_keeps_the_old_certificate_and_shows(serve_domains, pebble):
    pebble.start(lifetime=6)
    server = serve_domains()
    server.wait_for_log(GOT)
    pebble.stop()

    server.wait_for_log("and the old one stays")

    assert status(server)["summary"].startswith("The certificate for one.test cannot be renewed.")
    assert "one.test: cannot sign in at" in server.command("status").stdout
    assert metrics(server)[EXPIRY] > 0
    assert server.get("/").text == "https"
    before = server.log().count(GOT)
    pebble.start()
    server.wait_for_log(GOT, before + 1)
    assert serial_at(pebble) and status(server)["certificates"][0]["error"] is None


def test_name_that_does_not_validate_backs_off_even_over_restarts(launch, write, pebble, tmp_path):
    write("main.py", APP)
    pebble.start()

    def start():
        # The authority looks at other ports.
        options = ("--bind", "127.0.0.1:0", "--domain", "one.test", "--state-dir", "state")
        server = launch("main:app", *options, *pebble.options, *ADMIN)
        server.wait_for_log("cannot get a certificate for one.test")
        return server

    server = start()
    server.wait_for_log("the next try is in 10m")
    assert f":{pebble.https_port}" in status(server)["certificates"][0]["error"]
    assert metrics(server)[EXPIRY] == 0
    for _ in range(4):
        server.stop()
        server = start()

    assert "as many orders have failed in an hour" in server.log()
    assert pebble.orders() == 5


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda it: it[: len(it) // 2], lambda _: b"\xff"]
)
def test_damaged_files_are_named_kept_and_replaced(serve_domains, pebble, tmp_path, damage):
    pebble.start()
    server = serve_domains()
    server.wait_for_log(GOT)
    server.stop()
    files = [*stored(tmp_path, "*"), tmp_path / "state/format-version"]
    for path in files:
        path.write_bytes(damage(path.read_bytes()).replace(b"1", b"l"))
    damaged = [path.read_bytes() for path in files]

    server = serve_domains()
    server.wait_for_log(GOT)

    assert serial_at(pebble) and len(files) == 3
    for path, content in zip(files, damaged, strict=True):
        server.wait_for_log(f"{path} is damaged")
        assert [it.read_bytes() for it in path.parent.glob(f"{path.name}.damaged-*")] == [content]


def test_restarted_front_has_the_certificate(serve_domains, pebble):
    pebble.start()
    server = serve_domains()
    server.wait_for_log(GOT)
    serial = serial_at(pebble)

    [front] = server.pids("forebay-front")
    os.kill(front, signal.SIGKILL)
    server.wait_for_log("restarted it")

    assert (serial_at(pebble), pebble.orders()) == (serial, 1)


@pytest.mark.timeout(300)  # Wagtail has some 200 migrations.
def test_browser_logs_in_to_wagtail_on_two_names(serve_domains, pebble, program, tmp_path):
    (root := tmp_path / "cms").mkdir()
    run_python(root, "-m", "wagtail.bin.wagtail", "start", "mysite", ".")
    append(root / "mysite/settings/dev.py", "SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True\n")
    add_superuser(root)
    pebble.start()
    server = serve_domains("--cache", "--compress", app="mysite.wsgi", names=NAMES, cwd=root)
    server.wait_for_log(GOT, 2)
    # Chromium takes no root by an option, but trusts any chain that has this key.
    issuer = x509.load_pem_x509_certificates(stored(tmp_path, "*.pem")[0].read_bytes())[1]
    key = issuer.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    digest = base64.b64encode(hashlib.sha256(key).digest()).decode()
    trust = f"--ignore-certificate-errors-spki-list={digest}"

    with chromium_tab(program("chromium"), tmp_path, trust, names=NAMES) as tab:
        for name in NAMES:
            with connect(pebble, name):
                tab.goto(f"http://{name}:{pebble.http_port}/admin/")
            tab.fill("[name=username]", "ada")
            tab.fill("[name=password]", PASSWORD)
            tab.click("[type=submit]")
            tab.wait_for_url(f"https://{name}:{pebble.https_port}/admin/", wait_until="commit")
            tab.wait_for_selector("text=ada", state="attached")
            assert "Dashboard" in tab.title()
