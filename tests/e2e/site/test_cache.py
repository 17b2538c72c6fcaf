"""`--cache` and a route's `cache`."""

import resource

import pytest

from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.clients import blocks, head, read_head, read_reply, reset, wait_for_the_front
from tests.e2e.helpers.edge import ask
from tests.e2e.helpers.monitoring import ADMIN, metrics, replies, wait_for_metrics
from tests.e2e.helpers.parking import one_interface, park
from tests.e2e.helpers.releases import reload
from tests.server import eventually

SHARED = ("Cache-Control", "max-age=3600")
PUBLIC = ("Cache-Control", "public, max-age=3600")
CACHE = ("--cache", "--threads", 8)


def stale(*directives):
    """A reply that is past its lifetime as it comes."""
    return [("Cache-Control", ", ".join(["max-age=10", *directives])), ("Age", "20")]


def page(*headers, body="page", **options):
    return Reply(headers=list(headers), body=body, **options)


def is_hit(server, target="/", *headers, **options):
    return ask(server, target, *headers, **options).headers["Cache-Status"] == "forebay; hit"


def gather(server, count, *headers, target="/"):
    """They have all reached the cache when it returns."""
    connections = [server.connect(head("GET", target, *headers)) for _ in range(count)]
    wait_for_the_front(server)
    return connections


def test_shareable_reply_is_served_again_with_its_headers(serve_script, script):
    links = [("Link", "<a>"), ("Link", "<b>")]
    script.set("/", page(SHARED, ("ETag", '"a"'), *links, blocks=3))
    server, body = serve_script("--cache", *ADMIN), b"page" + blocks(3)

    first, again = ask(server, "/"), ask(server, "/", "Cache-Control: no-cache")

    assert first.body == again.body == body
    assert again.headers.get_all("Link") == ["<a>", "<b>"] and again.headers["Age"].isdigit()
    assert ask(server, "/", 'If-None-Match: W/"a"').status == 304
    assert ask(server, "/", "Range: bytes=1-2").body == b"ag"
    assert ask(server, "/", method="HEAD").headers["Content-Length"] == str(len(body))
    assert len(script.seen()) == 1
    wait_for_metrics(server, {replies("cache"): 2})


@one_interface
def test_nothing_is_kept_unless_asked_for(serve_script, script):
    script.set("/", page(PUBLIC))
    server = serve_script()

    assert [is_hit(server), is_hit(server)] == [False, False]


@one_interface
def test_what_is_private_is_neither_stored_nor_given_to_those_who_wait(
    serve_script, script, journal
):
    server = serve_script(*CACHE)
    kinds = [
        [PUBLIC, ("Set-Cookie", "a=b")],
        [("Cache-Control", "Private, max-age=60")],
        [PUBLIC, ("Cache-Control", "no-store")],
        [PUBLIC, ("Vary", "*")],
        [("Last-Modified", "Mon, 01 Jan 2001 00:00:00 GMT")],
    ]

    for number, headers in enumerate(kinds):
        script.set(target := f"/{number}", page(*headers, after=f"go{number}"))
        waiting = gather(server, 4, target=target)
        journal.add(f"go{number}")
        assert [read_reply(it) for it in waiting] == [(200, b"page")] * 4
        assert not is_hit(server, target)
        assert len(script.seen(target)) == 5, headers


@one_interface
def test_cookie_or_credentials_get_only_what_is_public(serve_script, script):
    script.set("/shared", page(SHARED))
    script.set("/public", page(PUBLIC))
    server = serve_script(*CACHE)
    credentials = ["Cookie: a=b", "Authorization: Basic YTpi", "X-Api-Key: 1"]

    for header in credentials:
        assert not is_hit(server, "/shared", header)
    assert [is_hit(server, "/shared"), is_hit(server, "/shared")] == [False, True]
    assert not any(is_hit(server, "/shared", header) for header in credentials)
    assert [is_hit(server, "/public", header) for header in credentials] == [False, True, True]


@one_interface
def test_requests_that_the_app_could_tell_apart_share_nothing(serve_script, script):
    script.set("/", page(PUBLIC, ("Vary", "accept-language")))
    server = serve_script(*CACHE)
    requests = [
        ["/"],
        ["/?a"],
        ["/?A"],
        ["http://other/"],
        ["/", "X-Forwarded-Proto: https"],
        ["/", "X-Forwarded-Host: other"],
        ["/", "Forwarded: for=192.0.2.1;host=other"],
        ["/", "Accept-Language: "],
        ["/", "Accept-Language: de"],
        ["/", "Accept-Language: de", "Accept-Language: fr"],
    ]

    assert not any(is_hit(server, *request) for request in requests)
    assert all(is_hit(server, *request, "X-Forwarded-For: 192.0.2.7") for request in requests)


@one_interface
def test_route_gives_a_lifetime_only_where_the_app_gives_none(serve_script, script, write):
    routes = '{ path = "/blog", cache = "1h" }, { path = "/blog/live", cache = false }'
    write("forebay.toml", f"route = [{routes}]")
    for target in ("/blog", "/blog/live", "/other"):
        script.set(target, page() if target == "/blog" else page(PUBLIC))
    script.set("/blog/own", page(("Cache-Control", "max-age=0")))
    script.set("/blog/broken", page(status=500))
    server = serve_script()

    targets = ["/blog", "/blog/live", "/blog/own", "/blog/broken", "/other"]
    assert [is_hit(server, it) for it in targets * 2] == [False] * 5 + [True] + [False] * 4
    assert not is_hit(server, "/blog", "Cookie: a=b")
    script.set("/blog/LIVE", page())
    assert not any(is_hit(server, "/blog/LIVE") for _ in range(2))
    assert ask(server, "/blog").headers["Cache-Control"] is None


def test_thousand_clients_of_a_cold_page_cause_one_render(serve_script, script, journal):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    script.set("/", page(PUBLIC, ("ETag", '"a"'), after="go", blocks=1))
    server = serve_script(*CACHE)

    revalidating = gather(server, 1, 'If-None-Match: "a"')
    waiting = gather(server, 1000)
    journal.add("go")

    assert read_reply(*revalidating) == (304, b"")
    assert {read_reply(connection) for connection in waiting} == {(200, b"page" + blocks(1))}
    assert len(script.seen()) == 1


@one_interface
def test_first_client_holds_nobody_up_by_being_slow_or_by_leaving(serve_script, script, journal):
    script.set("/slow", page(PUBLIC, blocks=60))
    script.set("/left", page(PUBLIC, after="go"))
    server = serve_script(*CACHE)

    slow = server.begin("/slow", receive_buffer=4096)
    journal.wait("saw")
    assert ask(server, "/slow").body == b"page" + blocks(60)
    assert read_reply(slow) == (200, b"page" + blocks(60))
    [leaving], waiting = gather(server, 1, target="/left"), gather(server, 20, target="/left")
    journal.wait("saw", 2)
    reset(leaving)
    journal.wait("saw", 3)
    journal.add("go")

    assert {read_reply(connection) for connection in waiting} == {(200, b"page")}
    assert len(script.seen()) == 3


@one_interface
def test_url_that_was_not_shareable_makes_nobody_wait(serve_script, script, journal):
    script.set("/", page())
    server = serve_script(*CACHE)
    ask(server, "/")
    script.set("/", page(after="go"))

    gather(server, 3)

    journal.wait("saw", 4)


@one_interface
def test_stream_reaches_its_client_as_it_comes_and_a_cut_one_is_not_kept(
    serve_script, script, journal
):
    script.set("/", page(PUBLIC, pause="go", blocks=1))
    script.set("/cut", page(PUBLIC, ("Content-Length", "99")))
    server = serve_script(*CACHE)

    with read_head(server.begin("/")) as reply:
        assert reply.read(4) == b"page"
        journal.add("go")
        assert reply.read() == blocks(1)
    assert is_hit(server)
    for count in (2, 3):
        server.begin("/cut")
        journal.wait("saw", count)


@one_interface
def test_stale_reply_is_served_while_one_request_refreshes_it(serve_script, script, journal):
    script.set("/", page(*stale("stale-while-revalidate=600"), body="old"))
    server = serve_script(*CACHE)
    ask(server, "/")
    script.set("/", page(SHARED, body="new", after="go", blocks=2))

    assert [ask(server, "/", "Connection: close").body for _ in range(5)] == [b"old"] * 5
    journal.add("go")

    eventually(lambda: ask(server, "/").body == b"new" + blocks(2))
    assert len(script.seen()) == 2


@one_interface
def test_stale_reply_is_renewed_by_a_304_and_covers_errors_only_if_allowed(serve_script, script):
    script.set("/", page(*stale("stale-if-error=600"), ("ETag", '"a"'), ("X-Step", "1")))
    script.set("/strict", page(*stale("stale-if-error=600", "must-revalidate")))
    server = serve_script(*CACHE)
    ask(server, "/"), ask(server, "/strict")

    for fault in (Reply(503), Reply(fault="raise"), Reply(fault="crash")):
        script.set("/", fault)
        script.set("/strict", fault)
        assert ask(server, "/").body == b"page"
        assert ask(server, "/strict").status >= 500
    script.set("/", Reply(304, headers=[SHARED, ("X-Step", "2")]))
    renewed = ask(server, "/")

    assert script.seen()[-1].headers["if-none-match"] == '"a"'
    assert (renewed.status, renewed.body, renewed.headers["X-Step"]) == (200, b"page", "2")
    assert is_hit(server)
    server.wait_for_log("GET / got a stale reply in place of a 503")


@one_interface
def test_write_drops_what_it_changed_and_what_was_being_made(serve_script, script, journal):
    script.set("/", page(PUBLIC))
    script.set("/form", Reply(303, headers=[("Location", "http://test/")]))
    server = serve_script(*CACHE)

    for target in ("/", "/form"):
        ask(server, "/")
        ask(server, target, method="POST")
        assert not is_hit(server)
    ask(server, "/", method="POST")
    script.set("/", page(PUBLIC, body="old", after="go"))
    count, reading = len(script.seen()), server.begin("/")
    journal.wait("saw", count + 1)
    script.set("/", page(PUBLIC, body="new"))
    ask(server, "/", method="POST")
    journal.add("go")

    assert read_reply(reading) == (200, b"old")
    assert ask(server, "/").body == b"new"


@one_interface
def test_reload_empties_it_even_of_what_old_code_is_still_making(serve_script, script, journal):
    script.set("/", page(PUBLIC))
    script.set("/late", page(PUBLIC, body="old", after="go"))
    server = serve_script(*CACHE)
    ask(server, "/")
    late = server.begin("/late")
    journal.wait("saw", 2)
    script.set("/late", page(PUBLIC, body="new"))

    reload(server)
    journal.add("go")

    assert read_reply(late) == (200, b"old")
    assert ask(server, "/late").body == b"new"
    assert [is_hit(server), is_hit(server)] == [False, True]


@one_interface
@pytest.mark.parametrize("limit", [("--cache-size", "1M"), ("--memory-limit", "200M")])
def test_endless_urls_stay_within_its_size_and_the_busy_page_stays(serve_script, script, limit):
    script.set("/", page(PUBLIC, blocks=1))
    script.set("/large", page(PUBLIC, blocks=40))
    server = serve_script("--cache", *limit, *ADMIN)
    ask(server, "/")

    for number in range(250):
        ask(server, f"/?{number}")
        assert is_hit(server)

    most = 2**20 if "--cache-size" in limit else 10 * 2**20
    assert most / 2 < metrics(server)["cache_bytes"] <= most
    assert not is_hit(server, "/?0")
    assert [ask(server, "/large").body for _ in range(2)] == [b"page" + blocks(40)] * 2
    assert len(script.seen("/large")) == 2


@one_interface
def test_reply_behind_a_view_that_checks_rights_is_not_kept(serve_script, script):
    script.set("/job", park("/poll"))
    script.set("/poll", page(PUBLIC))
    server = serve_script("--cache")

    assert [ask(server, "/job").body for _ in range(2)] == [b"page"] * 2
    assert len(script.seen("/job")) == 2


@one_interface
def test_client_cannot_drop_a_copy_by_asking_for_none(serve_script, script):
    script.set("/", page(*stale("stale-if-error=600")))
    server = serve_script("--cache")
    ask(server, "/")

    ask(server, "/", "Cache-Control: no-store")
    script.set("/", Reply(500))

    assert ask(server, "/").body == b"page"


@one_interface
def test_long_stream_does_not_keep_others_from_their_own(serve_script, script, write):
    write("forebay.toml", 'route = [{ path = "/", cache = "5s" }]')
    script.set("/", page(pause="never"))
    server = serve_script(*CACHE, "--queue-timeout", "1h")

    for _ in range(3):
        with read_head(server.begin("/")) as reply:
            assert reply.read(4) == b"page"
