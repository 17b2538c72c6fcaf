"""Every kind of listener, served from end to end."""

import json
import os
import socket

import httpx
import pytest

from tests.e2e.helpers.clients import head, read_head, read_reply
from tests.server import FOREBAY, PATIENCE, short_directory


def connect_unix(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(PATIENCE)
    connection.connect(str(path))
    return connection


def assert_chunks_leave_at_once(connection, journal):
    connection.sendall(head("GET", "/halves"))
    with read_head(connection) as reply:
        assert reply.read(5) == b"first"
        journal.add("release")
        assert reply.read() == b"second"


@pytest.fixture
def start(launch, write_app, interface):
    def start_and_wait(*arguments, **options):
        server = launch(write_app(interface), *arguments, **options)
        server.wait_until_ready()
        return server

    return start_and_wait


def test_ipv6(start, interface):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6")

    server = start("--bind", "[::1]:0")

    assert server.url == f"http://[::1]:{server.port}"
    assert server.get("/request").json()["client"] == "::1"
    assert interface.upper() in server.log()


def test_unix_socket_beside_tcp_is_served_and_removed(start, journal, tmp_path, monkeypatch):
    # The whole path could be too long for a socket's address.
    monkeypatch.chdir(tmp_path)
    server = start("--bind", "127.0.0.1:0", "--bind", "unix:app.sock")

    with connect_unix("app.sock") as connection:
        assert_chunks_leave_at_once(connection, journal)
        connection.sendall(head("GET", "/request"))
        assert not json.loads(read_reply(connection)[1])["client"]

    assert server.get("/request").json()["client"] == "127.0.0.1"
    assert server.stop() == 0
    assert not os.path.exists("app.sock")


def test_inherited_socket_keeps_its_connections_across_a_restart(start, journal):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        inherit = ("--bind", f"fd://{listener.fileno()}")
        assert start(*inherit, pass_fds=[listener.fileno()]).stop() == 0

        with socket.create_connection(listener.getsockname(), PATIENCE) as connection:
            start(*inherit, pass_fds=[listener.fileno()])

            assert_chunks_leave_at_once(connection, journal)


def test_socket_from_systemd(start):
    activate = ("sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null', "sh")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/pid"

        start(command=(*activate, *FOREBAY), stdin=listener)

    assert httpx.get(url, timeout=PATIENCE, trust_env=False).status_code == 200


def test_port_variable_listens_on_every_address(start):
    server = start(env={"PORT": "0"})

    assert server.port != 8000
    assert "127.0.0.1" not in server.url
    assert json.loads(read_reply(server.begin("/request"))[1])["client"] == "127.0.0.1"


def test_port_can_be_bound_again_straight_after_a_stop(start):
    first = start("--bind", "127.0.0.1:0")
    read_reply(first.begin("/pid"))
    first.stop()

    assert start("--port", first.port).get("/pid").status_code == 200


def test_unix_socket_gets_its_mode_and_group(serve_wsgi):
    group = 12345 if os.geteuid() == 0 else os.getgid()
    with short_directory() as directory:
        options = ("--socket-mode", "660", "--socket-owner", f":{group}")
        serve_wsgi("--bind", f"unix:{directory}/app.sock", *options)

        found = os.stat(f"{directory}/app.sock")

    assert (found.st_mode & 0o777, found.st_uid, found.st_gid) == (0o660, os.getuid(), group)
