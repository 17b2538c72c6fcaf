"""TLS: versions, renewals, bad pairs, and clients that misbehave."""

import os
import re
import ssl

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from tests.e2e.helpers.clients import (
    MEGABYTE,
    blocks,
    digest,
    head,
    read_head,
    read_reply,
    read_until_closed,
)
from tests.e2e.helpers.edge import ask, read_answer
from tests.e2e.helpers.parking import log_lines, one_interface
from tests.e2e.helpers.releases import kill
from tests.server import eventually


def served_name(server, authority):
    with authority.secure(server.connect()) as connection:
        connection.sendall(head("GET", "/"))
        assert read_reply(connection)[0] == 200
        return connection.getpeercert()["subjectAltName"][0][1]


@pytest.mark.parametrize(
    ("version", "key_type"),
    [
        (ssl.TLSVersion.TLSv1_2, trustme.KeyType.RSA),
        (ssl.TLSVersion.TLSv1_3, trustme.KeyType.ECDSA),
    ],
)
def test_app_is_told_that_the_request_is_secure(serve_mirror, authority, version, key_type):
    authority.issue(key_type=key_type)
    server, context = serve_mirror(*authority.options), authority.context()
    context.minimum_version = context.maximum_version = version

    with context.wrap_socket(server.connect(), server_hostname="localhost") as connection:
        connection.sendall(head("GET", "/"))
        seen = read_answer(connection).json()

    assert (seen["scheme"], seen["version"], server.url[:6]) == ("https", "1.1", "https:")


def test_large_bodies_pass_both_ways_and_the_close_is_announced(serve_each, authority):
    server, body = serve_each(*authority.options), blocks(100)

    with authority.secure(server.connect(receive_buffer=4096)) as connection:
        connection.sendall(head("POST", "/digest", f"Content-Length: {len(body)}") + body)
        assert read_reply(connection) == (200, digest(body))
        connection.sendall(b"GET /blocks?count=100 HTTP/1.0\r\n\r\n")
        assert read_until_closed(connection).endswith(body)


def test_reply_that_is_cut_off_has_no_close_notify(serve_each, authority, journal):
    server = serve_each(*authority.options)

    with authority.secure(server.connect()) as connection:
        connection.sendall(b"GET /halves HTTP/1.0\r\n\r\n")
        with read_head(connection) as reply:
            assert reply.read(5) == b"first"
            kill(server, [int(journal.wait("held"))])
            with pytest.raises((ssl.SSLError, ConnectionResetError)):
                reply.read()


@one_interface
def test_renewal_is_picked_up_and_a_bad_one_is_not(serve_mirror, authority):
    server = serve_mirror(*authority.options)
    assert served_name(server, authority) == "first.test"

    authority.issue("second.test")
    eventually(lambda: served_name(server, authority) == "second.test")

    certificate, key = authority.make("third.test")
    authority.certfile.write_bytes(certificate)
    eventually(lambda: re.search("keeping the certificate.*does not match", server.log()))
    kill(server, server.pids("forebay-front"))
    assert served_name(server, authority) == "second.test"

    authority.keyfile.write_bytes(key)
    eventually(lambda: served_name(server, authority) == "third.test")
    assert "PRIVATE" not in server.log()


@one_interface
def test_one_file_may_hold_both_as_windows_saves_it(serve_mirror, authority):
    certificate, key = authority.make()
    joined = (certificate.strip() + key).decode().replace("\n", "\r\n")
    authority.certfile.write_bytes(joined.encode("utf-8-sig"))

    assert served_name(serve_mirror("--certfile", authority.certfile), authority) == "first.test"


def encrypt(key):
    secret = serialization.BestAvailableEncryption(b"secret")
    loaded = serialization.load_pem_private_key(key, None)
    return loaded.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, secret
    )


@pytest.mark.parametrize("command", ["serve", "check"])
def test_bad_pair_is_one_line_at_the_start(launch, write_app, authority, command):
    app, (certificate, key) = write_app("wsgi"), authority.make()
    for chain, private, fault in [
        (certificate, authority.make()[1], "the key does not match the certificate"),
        (key, certificate, "there is no certificate"),
        (certificate[:200], key, "cut short"),
        (certificate, b"", "there is no private key"),
        (certificate, encrypt(key), "has a passphrase"),
        (certificate, os.urandom(MEGABYTE), "give a PEM file"),
    ]:
        authority.certfile.write_bytes(chain)
        authority.keyfile.write_bytes(private)

        server = launch(command, app, "--bind", "127.0.0.1:0", *authority.options)

        assert server.wait() == 2
        [line] = server.log().splitlines()
        assert fault in line and str(authority.keyfile) in line


@one_interface
def test_plain_http_on_the_tls_port_gets_a_readable_400(serve_mirror, authority):
    answer = ask(serve_mirror(*authority.options), "/")

    assert (answer.status, b"use https://" in answer.body) == (400, True)


@one_interface
def test_stalled_and_garbled_handshakes_end_while_others_are_served(serve_mirror, authority):
    server = serve_mirror(*authority.options, "--header-timeout", 2)
    stalled = [server.connect(b"\x16\x03\x01\x02\x00\x01"[:count]) for count in range(7)]
    garbled = server.connect(b"\x16\x03\x01\x00\x04\xff\x00\x00\x00")

    assert served_name(server, authority) == "first.test"

    assert read_until_closed(garbled)[:1] == b"\x15"
    assert not any(b"HTTP" in read_until_closed(connection) for connection in stalled)
    assert len(log_lines(server, "a TLS handshake with 127.0.0.1 failed")) == 1
    server.wait_for_log("handshake did not arrive within --header-timeout")


@one_interface
def test_plain_listener_beside_it_redirects(serve_mirror, authority):
    server = serve_mirror(*authority.options, "--bind", "http://127.0.0.1:0", "--redirect-to-https")
    secure_port = server.port
    assert served_name(server, authority) == "first.test"
    server.port = int(re.search(r"http://127.0.0.1:(\d+)", server.log())[1])

    def redirect(method, host, target):
        request = f"{method} {target} HTTP/1.1\r\nHost: {host}\r\n\r\n"
        answer = read_answer(server.connect(request.encode()))
        return answer.status, answer.headers["Location"]

    assert redirect("GET", "shop.test", "//a%2Fb?c=d") == (301, "https://shop.test//a%2Fb?c=d")
    assert redirect("POST", f"[::1]:{server.port}", "/") == (308, f"https://[::1]:{secure_port}/")
    assert redirect("GET", "", "/") == (400, None)
    assert ask(server, "/", "X-Forwarded-Proto: https").json()["scheme"] == "https"
