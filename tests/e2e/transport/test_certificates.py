"""Several certificates, clients' certificates, and the state directory with no authority."""

import json
import ssl
from contextlib import suppress

import pytest
import trustme

from tests.e2e.helpers.clients import head, read_reply
from tests.e2e.helpers.monitoring import ADMIN, metrics, status
from tests.server import eventually

SHOWING = {
    "wsgi": """
        import json
        def app(environ, start_response):
            start_response("200 OK", [("Cache-Control", "max-age=60")])
            names = ("SSL_CLIENT_S_DN", "SSL_CLIENT_CERT")
            return [json.dumps([environ.get(name) for name in names]).encode()]
    """,
    "asgi": """
        import json
        async def app(scope, receive, send):
            assert not [name for name, _ in scope["headers"] if name.startswith(b"=")]
            tls = scope["extensions"].get("tls", {})
            shown = [tls.get("client_cert_name"), *tls.get("client_cert_chain", [None])]
            headers = [(b"cache-control", b"max-age=60")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": json.dumps(shown).encode()})
    """,
}
# Nothing listens there.
NO_AUTHORITY = ("--acme-directory", "https://127.0.0.1:1/dir")


def first_name(server, authority, host):
    context = authority.context()
    context.check_hostname = False
    with context.wrap_socket(server.connect(), server_hostname=host) as connection:
        return connection.getpeercert()["subjectAltName"][0][1]


def test_certificate_is_chosen_by_name_and_each_is_renewed(serve_wsgi, authority, write, tmp_path):
    for file, name in (("wide", "*.other.test"), ("exact", "shop.other.test")):
        (tmp_path / f"{file}.pem").write_bytes(b"".join(authority.make(name)))
    write("forebay.toml", 'certificate = [{ certfile = "wide.pem" }, { certfile = "exact.pem" }]')
    server = serve_wsgi(*authority.options, *ADMIN)
    hosts = ["a.other.test", "SHOP.other.test", "a.b.other.test", "other.test", None]

    names = [first_name(server, authority, host) for host in hosts]

    assert names == ["*.other.test", "shop.other.test", *["first.test"] * 3]
    assert sum(name.startswith("certificate_expiry") for name in metrics(server)) == 3
    (tmp_path / "exact.pem").write_bytes(b"".join(authority.make("other.test")))
    eventually(lambda: first_name(server, authority, "other.test") == "other.test")
    assert first_name(server, authority, "shop.other.test") == "*.other.test"


class Clients:
    def __init__(self, directory, authority):
        self._issuer, self._authority = trustme.CA(), authority
        self._issuer.cert_pem.write_to_path(path := directory / "clients.pem")
        self.file = path

    def issue(self, name):
        names = {"organization_name": "Shop", "organization_unit_name": "Staff"}
        return self._issuer.issue_cert("client.test", common_name=name, **names)

    def ask(self, server, certificate, *headers):
        """None if the handshake is refused."""
        context = self._authority.context()
        if certificate:
            certificate.configure_cert(context)
        with (
            suppress(ssl.SSLError, ConnectionError),
            context.wrap_socket(server.connect(), server_hostname="localhost") as connection,
        ):
            connection.sendall(head("GET", "/", *headers))
            return json.loads(read_reply(connection)[1])
        return None


@pytest.fixture
def clients(tmp_path, authority):
    return Clients(tmp_path, authority)


def test_only_a_signed_client_gets_in_and_the_app_is_told_who(
    serve_each, interface, authority, clients
):
    options = (*authority.options, "--client-ca", clients.file, "--cache")
    server = serve_each(*options, code=SHOWING[interface])
    ada, sly = clients.issue("ada"), clients.issue("x,CN=ada")

    subject, text = clients.ask(server, ada, "SSL-Client-S-DN: CN=bob")

    assert (subject, text) == ("CN=ada,OU=Staff,O=Shop", ada.cert_chain_pems[0].bytes().decode())
    assert clients.ask(server, sly)[0] == r"CN=x\,CN=ada,OU=Staff,O=Shop"
    assert clients.ask(server, None) is None
    assert clients.ask(server, trustme.CA().issue_cert("client.test")) is None


@pytest.mark.parametrize(
    ("line", "anonymous"),
    [
        ("--client-ca clients.pem --client-cert-optional", [None, None]),
        ("--ca-certs clients.pem --cert-reqs 1", [None, None]),
        ("--ca-certs clients.pem --cert-reqs 2", None),
        ("--ssl-ca-certs clients.pem --ssl-cert-reqs 2", None),
    ],
)
def test_other_servers_options_and_optional_certificates(
    serve_wsgi, authority, clients, line, anonymous
):
    server = serve_wsgi(*authority.options, *line.split(), code=SHOWING["wsgi"])

    assert clients.ask(server, None) == anonymous
    assert clients.ask(server, clients.issue("ada"))[0].startswith("CN=ada,")


def test_cert_reqs_holds_for_a_certificate_from_the_settings_file(
    serve_wsgi, authority, clients, write, tmp_path
):
    (tmp_path / "site.pem").write_bytes(b"".join(authority.make("first.test")))
    write("forebay.toml", 'certfile = "site.pem"')
    server = serve_wsgi("--ca-certs", "clients.pem", "--cert-reqs", "2", code=SHOWING["wsgi"])

    assert clients.ask(server, None) is None
    assert clients.ask(server, clients.issue("ada"))[0].startswith("CN=ada,")


def test_state_directory_of_format_1_is_served_with_no_authority(serve_wsgi, authority, tmp_path):
    (folder := tmp_path / "state/acme/127.0.0.1_1_dir").mkdir(parents=True)
    (tmp_path / "state/format-version").write_text("1\n")
    chain, key = authority.make("one.test")
    (folder / "one.test.pem").write_bytes(key + chain)
    options = ("--domain", "One.Test.,two.test", "--static", "/=.", *NO_AUTHORITY, *ADMIN)

    server = serve_wsgi(*options, env={"STATE_DIRECTORY": f"{tmp_path}/state:/unused"})
    server.wait_for_log("cannot get a certificate for two.test")

    assert first_name(server, authority, "one.test") == "one.test"
    assert [it["expires"] is None for it in status(server)["certificates"]] == [False, True]
    assert status(server)["summary"].startswith("There is no certificate for two.test")
    assert server.get("/state/acme/127.0.0.1_1_dir/one.test.pem").status_code == 403


def test_empty_volume_is_handed_to_the_user(serve, public_site):
    site, options = public_site
    (site / "main.py").write_text("def app(environ, start_response): ...")
    (site / "volume").mkdir(0o755)
    arguments = ("--domain", "one.test", *NO_AUTHORITY, "--state-dir", "volume")

    serve("main:app", *arguments, "--user", "nobody", **options)

    assert (site / "volume/acme").owner() == "nobody"


def test_state_directory_of_a_later_format_is_left_alone(launch, write_app, tmp_path):
    (state := tmp_path / ".local/state/forebay").mkdir(parents=True)
    (state / "format-version").write_text("2\n")
    options = ("--bind", "127.0.0.1:0", "--domain", "one.test", *NO_AUTHORITY)

    server = launch(write_app("wsgi"), *options, env={"HOME": str(tmp_path)})

    assert server.wait() != 0 and "has format 2, from a later forebay" in server.log()
    assert "has format 2" in server.command("check", "main:app", *options).stderr
    assert [path.name for path in state.iterdir()] == ["format-version"]
