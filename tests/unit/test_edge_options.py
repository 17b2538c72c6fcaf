"""The options for TLS, proxies and static files, and `[[route]]` tables."""

import re
from pathlib import Path

import pytest

from forebay._errors import SettingsError


def test_certfile_makes_every_address_tls_but_those_that_say_otherwise(workspace):
    binds = ["-b:443", "-bhttp://:80", "-bHTTPS://[::1]:8443/", "-bhttp://fd://3"]

    assert workspace.settings("--certfile=c").bind == ("https://127.0.0.1:8000",)
    assert workspace.settings("--certfile=c", *binds).bind == (
        "https://:443",
        ":80",
        "https://[::1]:8443",
        "fd://3",
    )


def test_domain_brings_its_ports_a_redirect_and_a_state_directory(workspace):
    usual = workspace.settings("--domain=Bücher.test.", HOME="/home/ada", PORT="8080")
    own = workspace.settings(
        "--domain=a.test", "-b:8443", "--no-redirect-to-https", XDG_STATE_HOME="/s"
    )

    assert (usual.domain, usual.bind) == (("xn--bcher-kva.test",), ("https://:443", ":80"))
    assert (usual.redirect_to_https, usual.state_dir) == (True, "/home/ada/.local/state/forebay")
    assert (own.bind, own.redirect_to_https, own.state_dir) == (
        ("https://:8443",),
        False,
        "/s/forebay",
    )
    assert workspace.settings().state_dir is None


def test_values_are_normalised(workspace):
    workspace.write("a,b/file")

    settings = workspace.settings(
        FOREBAY_STATIC="/=.,//x%20y/=a,b",
        FOREBAY_ROOT_PATH="/app/",
        FOREBAY_FORWARDED_ALLOW_IPS="10.0.0.1, ::ffff:10.1.0.0/112, none, *",
    )

    assert settings.static == (
        {"url": "", "directory": str(workspace.path)},
        {"url": "/x y", "directory": str(workspace.path / "a,b")},
    )
    assert settings.root_path == "/app"
    assert settings.forwarded_allow_ips == ("10.0.0.1/32", "10.1.0.0/16", "0.0.0.0/0", "::/0")


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        ("--keyfile=k", "--keyfile is given without --certfile"),
        ("--bind=https://:443", "give --certfile too"),
        ("--certfile=c --bind=http://:80", "every address begins with http://"),
        ("--certfile=c --bind=http://:80 --bind=:80", "with and without TLS"),
        ("--domain=https://a.test", "with no scheme, port or path"),
        ("--domain=*.a.test", "a wildcard needs a DNS challenge"),
        ("--domain=192.0.2.1", "not an address"),
        ("--domain=a.test --bind=http://:80", "every address begins with http://"),
        ("--acme-email=you", "such as you@example.com"),
        ("--acme-directory=http://a.test/dir", "give an https:// URL"),
        ("--client-ca=c", "--client-ca is given without --certfile or --domain"),
        ("--certfile=c --client-cert-optional", "is given without --client-ca"),
        ("--internal=/protected=none", "give a directory"),
        ("--internal=/protected=. --static=/media=.", "is in both --static and --internal"),
        ("--static=files", "give URL=DIR"),
        ("--static=static=.", "give URL=DIR"),
        ("--static=/static=none", "give a directory"),
        ("--root-path=app", "starts with a slash"),
        ("--root-path=/a/../b", "no ., .."),
        ("--forwarded-allow-ips=proxy.test", "give an address"),
        ("--forwarded-allow-ips=10.1.2.3/8", "give 10.0.0.0/8 for the network"),
    ],
)
def test_bad_option_names_its_fix(workspace, flags, fault):
    with pytest.raises(SettingsError, match=re.escape(fault)):
        workspace.settings(*flags.split())


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ("deny = []", "route 2 of forebay.toml has no path"),
        ('path = "/b"', "does nothing"),
        ('path = "/admin/*"; deny = ["*"]', "with no *"),
        ('path = "/users/<id>"; deny = ["*"]', "with no <"),
        ('path = "/b"; [route.headers]; allow = "10.0.0.0/8"', "move it above the headers"),
        ('host = "a.test"', "does nothing"),
        ('host = "a.test:80"; deny = ["*"]', "with no scheme, port or path"),
        ('host = "a.*"; deny = ["*"]', "a * may only come first"),
        ('host = "a.test, b.test"; deny = ["*"]', "give several names as a list"),
        ('host = []; deny = ["*"]', "leave the key out for any host"),
        ('host = "*.a.test"; redirect = "https://www.a.test"', "would redirect for ever"),
        ('path = "/b"; rate-limit = 10', 'such as "10/s"'),
        ('path = "/b"; rate-limit = "0/s"', 'such as "10/s"'),
        ('path = "/b"; deny-agents = [""]', "parts of a User-Agent"),
        ('path = "/b"; deny-agents = ["*bot*"]', "with no *"),
        ('path = "/b"; cache = true', 'such as "5s"'),
        ('path = "/b"; alow = []', "did you mean 'allow'?"),
        ('path = "/b"; workers = 2', "move it above the first [[route]]"),
        ('path = "/b"; allow = ["10.0.0.0/8", "all"]', "for 'all', give an address"),
        ('path = "/b"; allow = [10]', "give an address"),
        ('path = "/b"; redirect = "blog.test"', "or a URL such as"),
        ('path = "/b"; redirect = "//blog.test"', "or a URL such as"),
        ('path = "/b"; redirect = "/c?d"', "no ? or #"),
        ('path = "/b"; redirect = "/b/c"', "would redirect for ever"),
        ('path = "/b"; redirect = "/c"; rewrite = "/c"', "both redirect and rewrite"),
        ('path = "/b"; rewrite = "https://blog.test"', "starts with a slash"),
        ('path = "/b"; headers = { A = "1\\r\\nB: 2" }', "one line of ASCII"),
        ('path = "/b"; headers = { "A b" = "1" }', "is not a header's name"),
        ('path = "/b"; headers = { Content-Length = "1" }', "only the server may set"),
        ('path = "/b"; max-concurrency = 0', "from 1 to"),
        ('path = "/b"; timeout = "soon"', "give a duration"),
        ('path = "/a/"; timeout = 2', "sets timeout, as an earlier one"),
    ],
)
def test_bad_route_names_its_place_and_its_fix(workspace, keys, fault):
    lines = keys.replace("; ", "\n")
    workspace.write("forebay.toml", f'[[route]]\npath = "/a"\ntimeout = 1\n[[route]]\n{lines}')

    with pytest.raises(SettingsError, match=re.escape(fault)) as caught:
        workspace.settings()

    assert "route 2 of forebay.toml" in str(caught.value)


@pytest.mark.parametrize(
    ("toml", "fault"),
    [
        ('route = [{ path = "/b", fallback = "/b/index.html" }]', "which no --static serves"),
        ('[[certificate]]\nkeyfile = "k"', "certificate 1 of forebay.toml has no certfile"),
        ('[[certificate]]\ncertfil = "c"', "did you mean 'certfile'?"),
        ('[[certificate]]\ncertfile = "c"\nworkers = 2', "move it above the first"),
        ('[certificate]\ncertfile = "c"', "begin each with [[certificate]]"),
    ],
)
def test_bad_table_names_its_fix(workspace, toml, fault):
    workspace.write("forebay.toml", toml)

    with pytest.raises(SettingsError, match=re.escape(fault)):
        workspace.settings()


@pytest.mark.parametrize(
    ("toml", "fix"),
    [
        ('route = [{ path = "/app/admin", deny = "*" }]', "leave that prefix out"),
        ('route = [{ path = "/old", redirect = "/app/new" }]', "leave that prefix out"),
        ('static = ["/app/static=."]', "leave that prefix out"),
        ('route = [{ path = "/", allow = "10.0.0.1, 10.0.0.2", deny = "*" }]', "remove deny"),
    ],
)
def test_setting_that_will_not_do_what_it_seems_to_gets_a_warning(workspace, toml, fix):
    workspace.write("forebay.toml", toml)

    [warning] = workspace.settings("--root-path=/app").warnings

    assert fix in warning


def test_the_documented_sites_load(workspace):
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "edge.md").read_text() + (docs / "cache.md").read_text()
    for name in ("staticfiles", "media", "documents", "dist"):
        workspace.write(f"{name}/index.html")
    counts = []

    for text in re.findall("```toml\n(.*?)```", page, re.DOTALL):
        text = text.replace("/srv/mysite", str(workspace.path)).replace("www-data", "root")
        workspace.write("forebay.toml", text)
        counts.append(len(workspace.settings().routes))

    assert counts == [4, 0, 2, 3, 3, 2]
