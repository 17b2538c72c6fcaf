"""Handoff headers that an app gets wrong, or that a client makes up."""

import pytest

import forebay
from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.parking import DONE, log_lines, park, reserved

PARK, PROXY = "Forebay-Park", "Forebay-Proxy"
# Each with words that its log line must have. ADDRESS is that of the test's own listener.
BAD_HEADERS = {
    PARK: [
        ("", "local path"),
        ("result", "local path"),
        ("http://ADDRESS/result", "not a URL"),
        ("//ADDRESS/result", "//"),
        ("/a/../result", ".."),
        ("/a/%2e%2E/result", ".."),
        ("/a b", "space"),
        ("/caf\xe9", "ASCII"),
        ("/" + "a" * 3000, "2048"),
        ("/result; every=soon", "every=soon"),
        ("/result; every=0", "every=0"),
        ("/result; timeout=-1", "timeout=-1"),
        ("/result; timeout=inf", "timeout=inf"),
        ("/result; evry=1", "evry"),
        ("/result; every=1; every=2", "twice"),
    ],
    PROXY: [
        ("", "--upstream"),
        ("stranger/result", "stranger"),
        ("http://ADDRESS/result", "not a URL"),
        ("ADDRESS/result", "not a URL"),
        ("//ADDRESS/result", "not a URL"),
        ("poller@ADDRESS/result", "not a URL"),
        ("poller//ADDRESS/result", "//"),
        ("poller/../result", ".."),
        ("poller/..%2fresult", ".."),
    ],
}


def assert_refused(server, path, *causes):
    reply = server.get(path)

    assert (reply.status_code, reserved(reply.headers)) == (500, []), path
    assert "unseen" not in reply.text
    [line] = log_lines(server, f"GET {path}")
    assert all(cause in line for cause in causes), line


def test_bad_header_gives_500_and_one_line_and_no_connection(serve_script, script, upstream):
    server = serve_script("--upstream", f"poller={upstream.url}/prefix")
    cases = [
        ([(name, value.replace("ADDRESS", upstream.address))], [name, cause])
        for name, values in BAD_HEADERS.items()
        for value, cause in values
    ]
    cases += [
        ([(PARK, "/result"), (PARK, "/result")], [PARK, "twice"]),
        ([(PROXY, "poller/"), (PROXY, "poller/")], [PROXY, "twice"]),
        ([(PARK, "/result"), (PROXY, "poller/")], [PARK, PROXY]),
    ]

    for number, (headers, causes) in enumerate(cases):
        script.set(f"/order/{number:02}", Reply(200, "unseen", headers))
        assert_refused(server, f"/order/{number:02}", *causes)

    assert len(script.seen()) == len(cases)
    assert not upstream.has_a_caller()


def test_bad_header_from_a_poll_is_refused_too(serve_script, script, upstream):
    server = serve_script()

    for name in (PARK, PROXY):
        script.set(f"/{name}", park())
        script.set("/result", Reply(202, "unseen", [(name, f"{upstream.url}/result")]))
        assert_refused(server, f"/{name}", "not a URL")

    assert not upstream.has_a_caller()


def test_client_can_neither_forge_nor_see_the_headers(serve_script, script, upstream):
    server = serve_script(
        "--upstream", f"poller={upstream.url}", "--underscore-headers", "forebay_poll"
    )
    forged = {PARK: "/result", PROXY: "poller/", "FOREBAY-POLL": "9", "Forebay-Other": "1"}
    forged |= {name.replace("-", "_"): value for name, value in forged.items()}
    # In underscore spelling they are no handoff, and still must not leak.
    leaks = [("Forebay-Poll", "1"), ("forebay-other", "1"), ("Forebay_Park", "/result")]
    script.set("/page", Reply(200, "page", [*leaks, ("Forebay_Proxy", "poller/")]))
    script.set("/order", park(headers=leaks))
    script.set("/result", Reply(200, "done", leaks))

    replies = [server.get(path, headers=forged) for path in ("/page", "/order")]

    assert [(each.text, reserved(each.headers)) for each in replies] == [("page", []), ("done", [])]
    assert [(seen.target, reserved(seen.headers)) for seen in script.seen()] == [
        ("/page", []),
        ("/order", []),
        ("/result", ["forebay-poll"]),
    ]
    assert script.seen("/result")[0].headers["forebay-poll"] == "1"
    assert not upstream.has_a_caller()


def test_poll_goes_to_the_app_whatever_host_the_client_names(serve_script, script, upstream):
    script.set("/order", park())
    script.set("/result", DONE)

    assert serve_script().get("/order", headers={"Host": upstream.address}).text == "done"
    assert not upstream.has_a_caller()


def test_park_builds_the_header():
    assert forebay.park("/jobs/17") == {PARK: "/jobs/17; every=1; timeout=60"}
    assert forebay.park("/a?b=c", every=0.25, timeout=5) == {PARK: "/a?b=c; every=0.25; timeout=5"}


@pytest.mark.parametrize(
    "path",
    ["", "jobs", "http://localhost/a", "//localhost/a", "/a/../b", "/a/%2e%2e/b", "/a//b"],
)
def test_park_refuses_a_path_that_could_lead_elsewhere(path):
    with pytest.raises(ValueError, match="path"):
        forebay.park(path)


def test_path_cannot_add_to_the_header():
    assert forebay.park("/a; every=9#") == {PARK: "/a%3B%20every=9%23; every=1; timeout=60"}
    with pytest.raises(ValueError, match="path"):
        forebay.park("/a\r\nX-Extra: 1")


@pytest.mark.parametrize("name", ["every", "timeout"])
@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf"), 10**9])
def test_park_refuses_a_time_that_the_server_would(name, seconds):
    with pytest.raises(ValueError, match=name):
        forebay.park("/result", **{name: seconds})
