"""Forwarding headers, the PROXY protocol and `--root-path`."""

import socket
import struct

import httpx
import pytest

from tests.e2e.helpers.clients import head, read_until_closed, wait_for_the_front
from tests.e2e.helpers.edge import ask, read_answer
from tests.e2e.helpers.http2 import Http2
from tests.e2e.helpers.parking import DONE, log_lines, one_interface, park
from tests.server import short_directory

VERSION_1 = b"PROXY TCP4 192.0.2.1 10.0.0.1 5000 443\r\n"


def version_2(command=0x21, extra=b""):
    addresses = b"".join(socket.inet_pton(socket.AF_INET6, it) for it in ("2001:db8::1", "::1"))
    payload = addresses + struct.pack("!HH", 5000, 443) + extra
    return b"\r\n\r\n\0\r\nQUIT\n" + struct.pack("!BBH", command, 0x21, len(payload)) + payload


def test_client_is_the_rightmost_address_that_is_not_trusted(serve_mirror):
    server = serve_mirror(
        "--forwarded-allow-ips", "127.0.0.1", "--forwarded-allow-ips", "10.0.0.0/8"
    )

    for lines, client, port in [
        (["192.0.2.1"], "192.0.2.1", 0),
        (["198.51.100.6, 192.0.2.1 ,10.0.0.2"], "192.0.2.1", 0),
        (["198.51.100.6", "192.0.2.1:5000", "::ffff:10.0.0.2"], "192.0.2.1", 5000),
        (["[2001:DB8::1]:5000"], "2001:db8::1", 5000),
        (["10.0.0.3, 10.0.0.2"], "10.0.0.3", 0),
        (["192.0.2.1, <script>, 10.0.0.2"], "10.0.0.2", 0),
    ]:
        seen = ask(server, "/", *(f"X-Forwarded-For: {line}" for line in lines)).json()
        assert (seen["client"], seen["port"]) == (client, port)


def test_scheme_is_that_of_the_proxy_that_saw_the_client(shared_mirror):
    server = shared_mirror()

    for hops, schemes, scheme in [
        ("", "HTTPS", "https"),
        ("192.0.2.1, 127.0.0.9", "https", "https"),
        ("192.0.2.1, 127.0.0.9", "https, http", "https"),
        ("192.0.2.1", "https, http", "http"),
        ("192.0.2.1", "gopher", "http"),
    ]:
        answer = ask(server, "/", f"X-Forwarded-For: {hops}", f"X-Forwarded-Proto: {schemes}")
        assert answer.json()["scheme"] == scheme


@one_interface
def test_forwarding_lasts_for_one_request(shared_mirror):
    connection = shared_mirror().connect(head("GET", "/", "X-Forwarded-For: 192.0.2.1"))
    assert read_answer(connection).json()["client"] == "192.0.2.1"

    connection.sendall(head("GET", "/"))

    assert read_answer(connection).json()["client"] == "127.0.0.1"


@one_interface
def test_forwarding_from_elsewhere_is_ignored_with_one_warning(serve_mirror):
    server = serve_mirror("--forwarded-allow-ips", "127.0.0.1")

    for _ in range(3):
        headers = ("X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: https")
        seen = ask(server, "/", *headers, source="127.0.0.2").json()
        assert (seen["client"], seen["scheme"]) == ("127.0.0.2", "http")

    [line] = log_lines(server, "--forwarded-allow-ips")
    assert "from 127.0.0.2" in line


def test_unix_socket_is_believed(serve_mirror):
    with short_directory() as directory:
        serve_mirror("--bind", f"unix:{directory}/s", "--forwarded-allow-ips", "none")
        with httpx.Client(transport=httpx.HTTPTransport(uds=f"{directory}/s")) as client:
            named = client.get("http://test/", headers={"X-Forwarded-For": "192.0.2.1"})
            unnamed = client.get("http://test/")

    assert (named.json()["client"], unnamed.json()["client"]) == ("192.0.2.1", "")


def test_proxy_header_names_the_client(serve_mirror):
    server = serve_mirror("--proxy-protocol")
    padding = b"\x04" + struct.pack("!H", 40_000) + bytes(40_000)

    for header, client in [
        (VERSION_1, "192.0.2.1"),
        (version_2(), "2001:db8::1"),
        (version_2(extra=padding), "2001:db8::1"),
    ]:
        seen = ask(server, "/", "X-Forwarded-For: 198.51.100.6", before=header).json()
        assert (seen["client"], seen["port"]) == (client, 5000)
    for header in (b"PROXY UNKNOWN\r\n", version_2(command=0x20)):
        assert ask(server, "/", before=header).json()["client"] == "127.0.0.1"


@one_interface
def test_proxy_header_may_come_in_pieces_and_before_tls_or_http2(serve_mirror, authority):
    server = serve_mirror("--proxy-protocol", *authority.options)
    connection = server.connect()
    for start in range(0, len(VERSION_1), 4):
        connection.sendall(VERSION_1[start : start + 4])
        wait_for_the_front(server)

    with authority.secure(connection, "h2") as secured:
        assert (
            b'"client": "192.0.2.1", "port": 5000, "scheme": "https"'
            in Http2(secured).get("/").body
        )


@one_interface
def test_proxy_header_comes_from_trusted_addresses_always_and_from_others_never(serve_mirror):
    server = serve_mirror(
        "--proxy-protocol", "--forwarded-allow-ips", "127.0.0.1", "--header-timeout", 2
    )
    stalled = server.connect(VERSION_1[:-1])

    for header in (b"", b"PROXY TCP4 192.0.2.1 nonsense 1 2\r\n", b"PROXY " + b"x" * 200):
        assert ask(server, "/", before=header).status == 400
    assert ask(server, "/", before=VERSION_1, source="127.0.0.2").status == 400
    assert ask(server, "/", source="127.0.0.2").json()["client"] == "127.0.0.2"
    assert b"200" not in read_until_closed(stalled)
    server.wait_for_log("refused a PROXY header from 127.0.0.2; --forwarded-allow-ips")


@pytest.mark.parametrize("root", ["/app", "/caf%C3%A9/app"])
def test_root_path_may_be_there_or_not(serve_mirror, root):
    server = serve_mirror("--root-path", f"{root}/")

    for target, path in [
        (f"{root}/x?q", "/x"),
        ("/x", "/x"),
        (root, ""),
        (f"{root}{root}/a%20b", root.replace("%C3%A9", "é") + "/a b"),
        (f"{root}le", root.replace("%C3%A9", "é") + "le"),
    ]:
        seen = ask(server, target).json()
        assert (seen["root"], seen["path"]) == (root.replace("%C3%A9", "é"), path)


@one_interface
@pytest.mark.parametrize("path", ["/result", "/app/result"])
def test_polls_are_under_the_root_path_too(serve_script, script, path):
    script.set("/order", park(path))
    script.set("/result", DONE)

    assert serve_script("--root-path", "/app").get("/app/order").text == "done"
