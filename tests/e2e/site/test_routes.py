"""`[[route]]` tables."""

import pytest

from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.clients import MEGABYTE, head, read_reply, wait_for_the_front
from tests.e2e.helpers.edge import ask, read_answer
from tests.e2e.helpers.parking import DONE, one_interface, park
from tests.e2e.helpers.releases import kill

ACCESS = """
route = [
    { path = "/admin", allow = ["10.0.0.0/8", "2001:db8::/32"] },
    { path = "/admin/open", allow = ["*"], deny = ["10.6.6.6"] },
    { path = "/door", rewrite = "/admin" },
]
"""


def status_for(server, target, client):
    return ask(server, target, f"X-Forwarded-For: {client}").status


@one_interface
def test_every_access_rule_applies_and_deny_wins(serve_mirror):
    server = serve_mirror(toml=ACCESS)

    for target, client, status in [
        ("/admin", "10.1.2.3", 200),
        ("/admin/", "2001:db8::1", 200),
        ("/admin", "::ffff:10.1.2.3", 200),
        ("/admin/x", "192.0.2.1", 403),
        ("/admin", "10.1.2.3, 192.0.2.1", 403),
        ("/administrator", "192.0.2.1", 200),
        ("/admin/open", "192.0.2.1", 403),
        ("/admin/open", "10.6.6.6", 403),
        ("/door/x", "192.0.2.1", 403),
        ("/door/x", "10.1.2.3", 200),
    ]:
        assert status_for(server, target, client) == status, (target, client)
    assert ask(server, "/admin", "X-Forwarded-For: 10.1.2.3", source="127.0.0.2").status == 200
    server.wait_for_log("GET /admin/x from 192.0.2.1 got 403")


@one_interface
def test_no_spelling_slips_past_a_rule(serve_mirror):
    server = serve_mirror("--root-path", "/app", toml=ACCESS)
    spellings = [
        "//admin",
        "/./admin",
        "/x/../admin",
        "/%61dmin",
        "/%2fadmin",
        "/x%2f..%2fadmin",
        "/admin%00",
        "/admin%0a",
        "//app/admin",
        "/app/admin",
        "/x/../app/admin",
        "/../admin",
        "http://test/admin",
    ]

    assert [target for target in spellings if ask(server, target).status != 403] == []


def test_app_gets_no_dots_with_which_to_go_round_a_rule(serve_mirror):
    server = serve_mirror("--root-path", "/app", toml=ACCESS)

    for target, path in [
        ("/files/%2e%2e/%2e%2e/site/admin/key?q", "/site/admin/key"),
        ("/admin/../shop/.?q", "/shop/"),
        ("//app/app/x?q", "/app/x"),
        ("/kept//as/./it%2Fcame?q", "/kept//as/./it/came"),
    ]:
        seen = ask(server, target).json()
        assert (seen["path"], seen["query"]) == (path, "q")


@one_interface
def test_route_makes_nothing_cacheable_that_must_not_be(serve_script, script, write):
    write("file.txt", "")
    write(
        "forebay.toml",
        """
        static = ["/staff=."]
        route = [
            { path = "/", headers = { Cache-Control = "max-age=9, no-transform" } },
            { path = "/secret", headers = { Cache-Control = "no-store" } },
            { path = "/staff", allow = ["127.0.0.1"] },
        ]
        """,
    )
    script.set("/page", Reply(headers=[("Cache-Control", "no-cache")]))
    script.set("/secret/plain", Reply(headers=[("Cache-Control", "no-transform")]))
    script.set("/mine", Reply(headers=[("Cache-Control", "private")]))
    server = serve_script()

    for path, expected in [
        ("/page", "max-age=9, no-transform"),
        ("/mine", "private"),
        ("/missing", None),
        ("/secret/missing", "no-store"),
        ("/secret/plain", "max-age=9, no-transform"),
        ("/staff/file.txt", "private, max-age=60"),
    ]:
        assert ask(server, path).headers["Cache-Control"] == expected


@one_interface
def test_client_that_cannot_be_read_is_not_taken_for_its_proxy(serve_mirror):
    server = serve_mirror(toml='route = [{ path = "/", allow = ["127.0.0.1"] }]')

    assert [ask(server, "/").status, status_for(server, "/", "unknown")] == [200, 403]


@one_interface
def test_refused_upload_gets_its_whole_reply(serve_mirror):
    request = head("POST", "/admin", f"Content-Length: {8 * MEGABYTE}") + bytes(8 * MEGABYTE)

    answer = read_answer(serve_mirror(toml=ACCESS).connect(request))

    assert (answer.status, answer.headers["Connection"]) == (403, "close")


@one_interface
def test_polls_meet_the_access_rules_and_rewrites(serve_script, script, write):
    write("forebay.toml", ACCESS)
    script.set("/order", park("/door/result"))
    script.set("/admin/result", DONE)
    server = serve_script()

    assert [status_for(server, "/order", it) for it in ("192.0.2.1", "10.1.2.3")] == [403, 200]
    assert len(script.seen("/admin")) == 1


MOVES = """
route = [
    { path = "/blog", redirect = "https://blog.test" },
    { path = "/blog/kept", rewrite = "/café/" },
    { path = "/home", redirect = "/" },
    { path = "/café", rewrite = "/never" },
]
"""


@one_interface
def test_redirect_keeps_the_rest_and_never_leaves_for_another_host(serve_mirror):
    server = serve_mirror(toml=MOVES)

    for target, location in [
        ("/blog", "https://blog.test"),
        ("/blog/?", "https://blog.test/?"),
        ("/%62log/a%20b/%3F%25/?q=%2F&r", "https://blog.test/a%20b/%3F%25/?q=%2F&r"),
        ("/blog/%0d%0aSet-Cookie:a", "https://blog.test/%0D%0ASet-Cookie:a"),
        ("/home", "/"),
        ("/home//evil.test", "/evil.test"),
        ("/home/%5Cevil.test", "/%5Cevil.test"),
    ]:
        answer = ask(server, target)
        assert (answer.status, answer.headers["Location"]) == (301, location)
    assert ask(server, "/blog", method="POST").status == 308
    assert ask(server, "/blog.evil.test").status == 200


def test_rewrite_happens_once_and_under_the_root_path(serve_mirror):
    server = serve_mirror("--root-path", "/app", toml=MOVES)

    seen = server.request("POST", "/app/blog/kept/1?page=2", content="body").json()

    assert [seen[key] for key in ("root", "path", "query", "body")] == [
        "/app",
        "/café/1",
        "page=2",
        "body",
    ]
    assert ask(server, "/home/x").headers["Location"] == "/app/x"


@one_interface
def test_longest_path_wins_for_each_header(serve_mirror):
    server = serve_mirror(
        toml="""
        [[route]]
        path = "/a/b"
        headers = { X-From = "inner", Set-Cookie = "route=1" }
        [[route]]
        path = "/"
        headers = { X-From = "outer", X-All = "yes", Cache-Control = "max-age=9" }
        [[route]]
        path = "/closed"
        allow = []
        """
    )

    inner, outer, closed = (ask(server, path).headers for path in ("/a/b/c", "/a/bc", "/closed"))

    assert (inner.get_all("X-From"), outer.get_all("X-From")) == (["inner"], ["outer"])
    assert inner.get_all("Set-Cookie") == ["app=1", "route=1"]
    assert [it["X-All"] for it in (inner, outer, closed)] == ["yes"] * 3
    assert (inner["Cache-Control"], closed["Cache-Control"]) == ("max-age=9", None)


CAPPED = 'route = [{ path = "/hold", max-concurrency = 2 }, { path = "/alias", rewrite = "/hold" }]'


def test_cap_holds_its_route_alone(serve_each, write, journal):
    write("forebay.toml", CAPPED)
    server = serve_each()
    connections = [server.begin(path) for path in ("/hold", "/alias") * 3]
    journal.wait("held", 2)
    wait_for_the_front(server)

    assert [server.get("/pid").status_code for _ in range(5)] == [200] * 5
    assert server.command("requests").stdout.count("queued") == 4
    assert len(journal.find("held")) == 2
    journal.add("release")
    assert set(map(read_reply, connections)) == {(200, b"released")}


def test_places_are_freed_by_crashes_and_waits_are_bounded(serve_each, write, journal):
    write("forebay.toml", CAPPED)
    server = serve_each("--queue-timeout", 3, "--workers", 1, "--threads", 4)
    running = [server.begin("/hold") for _ in range(2)]
    worker = int(journal.wait("held", 2))
    server.begin("/hold").close()

    assert server.get("/hold").status_code == 503

    kill(server, [worker])
    assert [read_reply(connection)[0] for connection in running] == [502, 502]
    for _ in range(2):
        server.begin("/hold")
    journal.wait("held", 4)


@pytest.mark.parametrize("own", ['"10m"', "0"])
def test_route_may_have_more_time_than_the_server(serve_each, write, journal, own):
    write("forebay.toml", f'route = [{{ path = "/hold", timeout = {own} }}]')
    server = serve_each("--timeout", 0.3, "--slow-request", 1)
    connection = server.begin("/hold")

    server.wait_for_log("GET /hold is slow")
    journal.add("release")

    assert read_reply(connection) == (200, b"released")


def test_route_may_have_less_time_than_the_server(serve_each, write):
    write("forebay.toml", 'route = [{ path = "/hold", timeout = "200ms" }]')
    server = serve_each()

    assert server.get("/hold").status_code == 504
    server.wait_for_log("GET /hold has timed out (its route's timeout)")
