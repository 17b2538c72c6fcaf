"""A route's `host`."""

from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.edge import ask, read_answer
from tests.e2e.helpers.parking import one_interface, park

ROUTES = """
route = [
    { host = "WWW.Example.com.", redirect = "https://example.com" },
    { host = ["admin.example.com", "bücher.example"], path = "/", deny = ["*"] },
    { host = "*.example.com", path = "/", headers = { X-Rule = "wide" } },
    { host = "*.eu.example.com", path = "/", headers = { X-Rule = "narrow" } },
    { host = "shop.eu.example.com", path = "/", headers = { X-Rule = "exact" } },
    { path = "/blog", rewrite = "/news", headers = { X-Rule = "any" } },
]
"""


def ask_host(server, host, target="/"):
    return read_answer(server.connect(f"GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()))


@one_interface
def test_www_is_redirected_whatever_other_routes_say(serve_mirror):
    server = serve_mirror(toml=ROUTES)

    answer = ask_host(server, "www.example.com", "/blog/a?b=1")

    assert (answer.status, answer.headers["Location"]) == (301, "https://example.com/blog/a?b=1")
    assert ask_host(server, "example.com", "/blog/a").json()["path"] == "/news/a"


@one_interface
def test_closest_host_wins_and_then_the_longest_path(serve_mirror):
    server = serve_mirror(toml=ROUTES)
    hosts = ["shop.eu.example.com", "a.eu.example.com", "a.b.example.com", "example.com", "other"]

    rules = [ask_host(server, host, "/blog").headers["X-Rule"] for host in hosts]

    assert rules == ["exact", "narrow", "wide", "any", "any"]


@one_interface
def test_no_spelling_of_a_host_slips_past_its_rule(serve_mirror):
    server = serve_mirror(toml=ROUTES)
    ends = ["", ".", "..", ":443", ".:80", ":", ":x", ",other"]
    names = [
        "admin.example.com",
        "ADMIN.Example.COM",
        "%61dmin.example.com",
        "xn--bcher-kva.example",
    ]

    statuses = {ask_host(server, name + end).status for name in names for end in ends}

    assert statuses == {400, 403}
    assert ask_host(server, "ADMIN.example.com.:443").status == 403
    assert ask_host(server, "example.com", "http://admin.example.com/").status == 403
    assert ask_host(server, "admin.example.com.other").status == 200


@one_interface
def test_polls_meet_the_rules_of_their_host(serve_script, script, write):
    write("forebay.toml", 'route = [{ host = "test", path = "/secret", deny = ["*"] }]')
    script.set("/job", park("/secret"))
    script.set("/secret", Reply(body="secret"))

    assert ask(serve_script(), "/job").status == 403
