"""What another server's settings say of proxies, as clients and apps meet it."""

import json
import sys
from pathlib import Path

import pytest

from tests.e2e.helpers.clients import read_reply
from tests.e2e.helpers.edge import ask
from tests.e2e.transport.test_uwsgi_protocol import packet

MAIN = f"""
import sys; sys.path.append({str(Path(__file__).parents[2])!r})
from tests.e2e.apps.mirror import wsgi as app
"""
INSIDERS_ONLY = '[[route]]\npath = "/admin"\nallow = ["10.0.0.0/8"]'
FORGED = "X-Forwarded-For: 10.0.0.1, 192.0.2.1"
HEROKU = {"FORWARDED_ALLOW_IPS": "*"}
GUNICORN = ("-k", "sync")
STRANGER = "127.0.0.2"


@pytest.fixture
def start(serve, write):
    def start_server(*arguments, file=None, **env):
        write("main.py", MAIN)
        if file is None:
            write("forebay.toml", INSIDERS_ONLY)
        else:
            arguments += ("-c", write("g.py", file))
        return serve("main:app", *arguments, env=env)

    return start_server


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        ((), HEROKU),
        ((), {"FORWARDED_ALLOW_IPS": "0.0.0.0/0, ::/0"}),
        ((), {"GUNICORN_CMD_ARGS": "--forwarded-allow-ips=*"}),
        (("--proxy-headers", "--forwarded-allow-ips", "*"), {}),
        ((*GUNICORN, "--forwarded-allow-ips", "*"), {}),
        (("--forwarded-allow-ips", "nearest"), {}),
    ],
)
def test_inherited_star_trusts_one_hop(start, arguments, env):
    server = start(*arguments, **env)

    seen = ask(server, "/", FORGED, "X-Forwarded-Proto: https", source=STRANGER).json()

    assert (seen["client"], seen["scheme"]) == ("192.0.2.1", "https")
    assert ask(server, "/admin", FORGED).status == 403
    assert ask(server, "/admin", "X-Forwarded-For: 10.0.0.1, 127.0.0.1").status == 403
    assert ask(server, "/admin", "X-Forwarded-For: 192.0.2.1, 10.0.0.1").status == 200


def test_star_in_a_file_trusts_one_hop_and_so_does_its_migration(start, serve, write):
    first = start(file="forwarded_allow_ips = '*'")
    write("forebay.toml", first.command("migrate", "g.py").stdout)

    for server in (first, serve("main:app")):
        assert ask(server, "/", FORGED, source=STRANGER).json()["client"] == "192.0.2.1"


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        (("--forwarded-allow-ips", "*"), {}),
        (GUNICORN, {"FOREBAY_FORWARDED_ALLOW_IPS": "*"}),
        (("--forwarded-allow-ips", "nearest,192.0.2.0/24"), {}),
    ],
)
def test_own_setting_may_trust_more(start, arguments, env):
    server = start(*arguments, **HEROKU, **env)

    assert ask(server, "/", FORGED, source=STRANGER).json()["client"] == "10.0.0.1"


@pytest.mark.parametrize(("more", "env"), [((), HEROKU), (("--proxy-allow-from", "*"), {})])
def test_no_header_overrides_a_proxy_address(start, more, env):
    server = start("--proxy-protocol", *more, **env)
    line, forged = b"PROXY TCP4 192.0.2.7 10.0.0.9 5000 443\r\n", "X-Forwarded-For: 10.0.0.1"

    assert ask(server, "/", forged, before=line).json()["client"] == "192.0.2.7"
    assert ask(server, "/admin", forged, before=line).status == 403


def test_no_header_overrides_a_uwsgi_address(start):
    server = start("--protocol", "uwsgi", **HEROKU)

    _, body = read_reply(server.connect(packet(HTTP_X_FORWARDED_FOR="10.0.0.1")))

    assert json.loads(body)["client"] == "203.0.113.9"


@pytest.mark.parametrize(
    "file",
    ["", "secure_scheme_headers = {'X-SCHEME': 'https'}", "secure_scheme_headers = {}"],
)
def test_scheme_and_prefix_are_gunicorns(start, launch, file):
    ours = start(file=file)
    theirs = launch(
        "main:app", "-c", "g.py", "-b", "127.0.0.1:0", command=(sys.executable, "-m", "gunicorn")
    )
    theirs.wait_for_log("Booting worker")
    theirs.port = int(theirs.log().partition("http://127.0.0.1:")[2].split()[0])

    def seen(server, header):
        found = ask(server, "/shop/a%20b", header).json()
        return found["scheme"], found["root"], found["path"]

    for header in (
        "X-Forwarded-Proto: https",
        "X-Forwarded-Ssl: on",
        "X-Forwarded-Ssl: off",
        "X-Forwarded-Protocol: ssl",
        "X-Scheme: https",
        "SCRIPT_NAME: /shop",
        "Script-Name: /shop",
    ):
        assert seen(ours, header) == seen(theirs, header), header


def test_usual_scheme_headers_need_no_sign_of_gunicorn_and_yield_to_x_forwarded_proto(start):
    server = start()

    assert ask(server, "/", "X-Forwarded-Ssl: on").json()["scheme"] == "https"
    both = ask(server, "/", "X-Forwarded-Ssl: on", "X-Forwarded-Proto: http")
    assert both.json()["scheme"] == "http"


def test_stranger_gives_neither_scheme_nor_prefix(start):
    server = start(*GUNICORN, "--forwarded-allow-ips", "127.0.0.1")

    seen = ask(server, "/a/b", "X-Forwarded-Ssl: on", "SCRIPT_NAME: /a", source=STRANGER).json()

    assert (seen["scheme"], seen["root"], seen["path"]) == ("http", "", "/a/b")


@pytest.mark.parametrize("file", [None, "forwarder_headers = ''"])
def test_prefix_is_not_taken_where_gunicorn_did_not(start, file):
    assert ask(start(file=file), "/a/b", "SCRIPT_NAME: /a").json()["root"] == ""


def test_prefix_is_normalised_and_passes_no_access_rule(start):
    server = start(*GUNICORN, SCRIPT_NAME="/usual")

    for given, root in [("/a/", "/a"), ("//host/../a", "/a"), ("", ""), ("/%ff", "/usual")]:
        assert ask(server, "/a/b", f"SCRIPT_NAME: {given}").json()["root"] == root
    assert ask(server, "/a/admin", "SCRIPT_NAME: /a").status == 403
    assert ask(server, "/admin/a", "SCRIPT_NAME: /admin").status == 403
