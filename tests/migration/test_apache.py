"""Migrating a mod_wsgi site. Apache is not needed."""

import os
from pathlib import Path

import pytest

from forebay._compat import read_file
from forebay._compat.detection import whose_file
from forebay._errors import SettingsError
from tests.migration.equivalence import run_migrate

SAMPLES = Path(__file__).parent / "apache"
APP = "WSGIScriptAlias / /srv/code/app.wsgi\n"
FILES = "Alias /files/ /srv/files/\n"
CLOSED = {"deny": ["*"]}


@pytest.fixture
def read(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read_site(text, **environ):
        write("site.conf", text)
        return read_file("apache", "site.conf", environ)

    return read_site


def raws(translation):
    return {name: value.raw for name, value in translation.values.items()}


def routes(translation):
    return [route.raw for route in translation.routes]


def section(head, *lines):
    return "\n".join([f"<{head}>", *lines, f"</{head.split()[0]}>\n"])


def test_django_site():
    site = read_file("apache", str(SAMPLES / "django.conf"), {})

    assert raws(site) == {
        "app": "/srv/mysite/mysite/wsgi.py",
        "touch-reload": ["/srv/mysite/mysite/wsgi.py"],
        "bind": ["http://:80", "https://:443"],
        "certfile": "/etc/ssl/mysite/fullchain.pem",
        "keyfile": "/etc/ssl/mysite/privkey.pem",
        "redirect-to-https": True,
        "static": ["/static=/srv/mysite/staticfiles", "/media=/srv/mysite/media"],
        "compress": True,
        "chdir": "/srv/mysite",
        "pythonpath": ["/srv/mysite/lib", "/srv/mysite/more lib"],
        "workers": 3,
        "threads": 15,
        "user": "mysite",
        "group": "www-data",
        "max-requests": 5000,
        "timeout": "60s",
        "queue-timeout": "45s",
        "keep-alive": "15s",
    }
    assert routes(site) == [
        {"path": "/admin", "allow": ["10.1.0.0/16", "192.168.0.0/16"]},
        {"path": "/media/private", **CLOSED},
        {"path": "/blog", "redirect": "https://blog.example.com"},
        {"path": "/", "headers": {"Strict-Transport-Security": "max-age=31536000"}},
    ]
    assert site.refusals == []
    assert any("MPM's limits are no longer needed" in note for note in site.notes)
    assert any("/srv/mysite/venv/bin/forebay" in note for note in site.notes)


def test_guards_are_listed_first_with_their_lines():
    result = run_migrate("intranet.conf", SAMPLES)

    listed = " ".join(result.stdout.split("\n\n")[1].replace("#", "").split())
    assert listed.startswith("NOT CARRIED OVER")
    for name, line in [
        ("AuthType", 8),
        ("WSGIAuthUserScript", 11),
        ("Require valid-user", 12),
        ("RewriteRule", 15),
        ("<VirtualHost *:8081>", 18),
        ("Require", 21),
    ]:
        assert f"{name} in intranet.conf, line {line}" in listed
    assert 'path = "/files"\ndeny = ["*"]' in result.stdout
    assert "not-for-the-output" not in result.stdout
    assert (result.returncode, result.stderr.count("\n")) == (0, 1)


def test_migrated_site_serves(tmp_path, write, serve):
    for name in ("open", "staff"):
        (tmp_path / name).mkdir()
        write(f"{name}/a.txt", name)
    script = write(
        "app.wsgi",
        """
        def application(environ, start_response):
            start_response("200 OK", [])
            return [f"{environ['SCRIPT_NAME']} {environ['PATH_INFO']}".encode()]
        """,
    )
    write(
        "site.conf",
        f"WSGIDaemonProcess site threads=2 user=#{os.getuid()} group=#{os.getgid()}\n"
        f"WSGIScriptAlias /shop {script} process-group=site\n"
        f"Alias /static/ {tmp_path}/open/\nAlias /shop/staff {tmp_path}/staff\n"
        "Redirect 301 /shop/old /shop/new\nHeader set X-Frame-Options DENY\n"
        + section("Location /shop/staff", "Require valid-user")
        + section("Location /shop/near", "Require ip 127")
        + section("Location /shop/far", "Require ip 10"),
    )
    write("forebay.toml", run_migrate("site.conf", tmp_path).stdout)

    server = serve("serve")

    assert server.get("/shop/near").text == "/shop /near"
    assert server.get("/shop/").headers["x-frame-options"] == "DENY"
    assert server.get("/static/a.txt").text == "open"
    assert server.get("/shop/old/x").headers["location"] == "/shop/new/x"
    for path in ("/shop/far", "/shop/staff/a.txt", "/staff/a.txt"):
        assert server.get(path).status_code == 403


@pytest.mark.parametrize(
    ("text", "expected", "is_refused"),
    [
        (section("Directory /", "Require all denied"), {"/": CLOSED}, False),
        (
            section("Directory /srv", "Require all granted")
            + section("Directory /", "Require all denied"),
            {},
            False,
        ),
        (
            section("Location /", "Require all granted")
            + section("Directory /srv/files", "Require all denied"),
            {},
            False,
        ),
        (
            section("Location /a", "Require local", "Require ip 10.0.0.7/8"),
            {"/a": {"allow": ["127.0.0.0/8", "::1/128", "10.0.0.0/8"]}},
            False,
        ),
        (
            section(
                "Location /a", section("RequireAll", "Require all granted", "Require not ip 10")
            ),
            {"/a": {"deny": ["10.0.0.0/8"]}},
            False,
        ),
        (
            section("Location /a", "Order deny,allow", "Deny from all", "Allow from 10.1"),
            {"/a": {"allow": ["10.1.0.0/16"]}},
            False,
        ),
        (section("Location /a", "Order allow,deny"), {"/a": CLOSED}, False),
        (section("Location /a", "Order allow,deny", "Allow from all"), {}, False),
        (section("FilesMatch ^\\.ht", "Require all denied"), {}, False),
        (
            section("Directory /srv/code", section("Files app.wsgi", "Require ip 10")),
            {"/": {"allow": ["10.0.0.0/8"]}},
            True,
        ),
        (
            section("Location /a", "Require ip 10", "Require valid-user"),
            {"/a": {"allow": ["10.0.0.0/8"]}},
            True,
        ),
        (
            section("Location /a", "Require all denied")
            + section("Location /a/b", "Require all granted"),
            {"/a": CLOSED},
            True,
        ),
        (section("Location /", "Require valid-user"), {"/": CLOSED}, True),
        (section("Location /a", "Require ip 10 # office"), {"/a": CLOSED}, True),
        (section("Location /a", "Deny from example.com"), {"/a": CLOSED}, True),
        (section("Location /a", "WSGIAccessScript /srv/x.wsgi"), {"/a": CLOSED}, True),
        (section("Location /a", section("Limit PUT", "Require local")), {"/a": CLOSED}, True),
        (section("LocationMatch ^/a/b(/|$)", "Require all denied"), {"/a/b": CLOSED}, True),
        (section("LocationMatch ^/a/x|/b", "Require all denied"), {"/": CLOSED}, True),
        (section("FilesMatch \\.sql$", "Require all denied"), {"/files": CLOSED}, True),
        (section("Directory /srv/files/u/*/own", "Require all denied"), {"/files/u": CLOSED}, True),
        (section("Directory /srv/files", "AddHandler cgi-script .cgi"), {"/files": CLOSED}, True),
        ("SSLVerifyClient require\n", {"/": CLOSED}, True),
        (section("IfDefine PRIVATE", section("Location /", "Require local")), {}, True),
        ("Include absent.conf\n", {}, True),
        ('CustomLog "|/usr/bin/logger" common\n', {}, True),
        ("NeverHeardOfIt On\n", {}, True),
    ],
)
def test_access(read, text, expected, is_refused):
    site = read(APP + FILES + text)

    assert routes(site) == [{"path": path, **keys} for path, keys in expected.items()]
    assert bool(site.refusals) == is_refused
    assert all("site.conf, line" in refusal for refusal in site.refusals)


def test_htaccess_that_guards_closes_its_directory(read, write, tmp_path):
    (tmp_path / "files/own").mkdir(parents=True)
    write("files/own/.htaccess", "Require valid-user\n")

    site = read(f"{APP}Alias /f {tmp_path}/files\n" + section("Directory /", "AllowOverride All"))

    assert routes(site) == [{"path": "/f/own", **CLOSED}]
    assert "own/.htaccess is not read" in site.refusals[0]


@pytest.mark.parametrize(
    ("text", "name", "raw"),
    [
        ("Listen 127.0.0.1:81\nListen [::1]:82\n", "bind", ["127.0.0.1:81", "[::1]:82"]),
        ("Listen 10.0.0.1:81\nListen 82\n" + section("VirtualHost *:81"), "bind", ["10.0.0.1:81"]),
        (section("VirtualHost _default_:81") + section("VirtualHost *:82"), "bind", [":82", ":81"]),
        ("keepalive off\nKeepAliveTimeout 5\n", "keep-alive", 0),
        ("KEEPALIVETIMEOUT\t'500ms'", "keep-alive", "500ms"),
        ("LimitRequestBody 1048576\n", "max-body-size", "1048576"),
        ("WSGICallableObject site\n", "app", "/srv/code/app.wsgi:site"),
        ("WSGIScriptReloading Off\n", "touch-reload", None),
        ("WSGIDaemonProcess unused processes=9\n", "workers", None),
        ("WSGIPythonPath /a:/b\n", "pythonpath", ["/a", "/b"]),
        ("Alias /a /srv/a\nAlias /a/hidden /srv/b\n", "static", ["/a=/srv/a"]),
        ('Alias "/a b" "/srv/\\"a\\""\n', "static", ['/a%20b=/srv/"a"']),
        ("# a comment \\\nUser continued\nGroup #33\n", "group", "33"),
        ("Define WHO first\nUser ${WHO}\n", "user", "first"),
        ("Define WHO first\nUnDefine WHO\nUser ${WHO}\n", "user", "second"),
        (section("IfModule !mod_x.c", "Group a"), "group", None),
        ("Define X\n" + section("IfDefine X", "Group a"), "group", "a"),
        (
            section("IfVersion >= 2.4", "Group a") + section("IfVersion < 2.4", "Group b"),
            "group",
            "a",
        ),
    ],
)
def test_directive(read, text, name, raw):
    site = read(APP + text, WHO="second")

    assert raws(site).get(name) == raw
    assert site.refusals == []


def test_secure_twin_uses_the_plain_hosts_processes(read):
    shared = (APP, "WSGIProcessGroup site")
    site = read(
        section("VirtualHost *:80", "WSGIDaemonProcess site processes=2", *shared)
        + section("VirtualHost *:443", "SSLEngine on", "SSLCertificateFile /a.pem", *shared)
    )

    assert (raws(site)["bind"], raws(site)["workers"]) == (["http://:80", "https://:443"], 2)
    assert site.refusals == []


def test_twin_with_other_guards_is_not_bound(read):
    guard = section("Location /", "Require local")
    site = read(section("VirtualHost *:80", APP) + section("VirtualHost *:81", APP, guard))

    assert raws(site)["bind"] == [":80"]
    assert "<VirtualHost *:81>" in site.refusals[0]


@pytest.mark.parametrize(
    "line",
    [
        "Redirect /a /b",
        "Redirect gone /a",
        "Redirect 301 /a /b?c",
        "Header set A %t",
        "Header unset A",
    ],
)
def test_reply_rule_that_a_route_cannot_say(read, line):
    site = read(APP + line)

    assert routes(site) == []
    assert "site.conf, line 2" in site.refusals[0]


def test_includes_start_from_the_server_root(tmp_path, write):
    for name in ("sites-enabled", "extra"):
        (tmp_path / name).mkdir()
    write("extra/1.conf", "User first\nGroup first\n")
    write("extra/2.conf", "\nUser second\n")
    path = write("sites-enabled/a.conf", APP + "Include extra/*.conf\nIncludeOptional no/*.conf")

    site = read_file("apache", str(path), {})

    assert (raws(site)["user"], raws(site)["group"], site.refusals) == ("second", "first", [])
    assert site.values["user"].origin.endswith("extra/2.conf, line 2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Include site.conf", "site.conf, line 2: .* includes itself"),
        ("<Location /a>", "<Location /a> in site.conf, line 2 is never closed"),
        ("<Location /a\n</Location>", "line 2: the closing > is missing"),
        ("<Location /a>\n</Directory>", "line 3: </Directory> closes nothing"),
        ("User \\\n a\nGroup ${NOBODY}", r"line 4: \$\{NOBODY\} has no value"),
        ("ServerName {{ domain }}", "line 2: {{ domain }} is a hole"),
        ("<<<<<<< HEAD", "line 2: a conflict marker"),
        ("<If x>\n" * 2000, "nested over"),
    ],
)
def test_fault_names_its_line(read, text, message):
    with pytest.raises(SettingsError, match=message):
        read(APP + text)


def test_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "site.conf"
    clean = (SAMPLES / "django.conf").read_bytes()
    path.write_bytes(clean)
    expected = read_file("apache", str(path), {})
    saved = clean.replace(b"Debian", b"D\xe9bian").replace(b"    ", b"\t").replace(b"\n", b"\r\n")
    path.write_bytes(b"\xef\xbb\xbf" + saved.rstrip())

    assert whose_file(str(path)) == "apache"
    assert vars(read_file("apache", str(path), {})) == vars(expected)


def test_running_a_site_points_to_migrate(launch, write):
    write("site.conf", APP)

    server = launch("-c", "site.conf")

    assert server.wait() == 2
    assert "forebay migrate site.conf" in server.log()
