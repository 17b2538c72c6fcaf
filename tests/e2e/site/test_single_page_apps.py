"""A route's `fallback`."""

import pytest

from tests.e2e.helpers.edge import ask
from tests.e2e.helpers.parking import one_interface

ROUTES = """
static = ["/app=dist", "/plain=dist"]
route = [
    { path = "/app", fallback = "/app/index.html" },
    { path = "/app/api", fallback = false },
    { path = "/app/own/index.html", deny = ["*"] },
]
"""
BROWSER = "Accept: text/html,application/xhtml+xml,*/*;q=0.8"


@pytest.fixture
def server(serve_mirror, tmp_path):
    (tmp_path / "dist/help").mkdir(parents=True)
    for name in ("index.html", "main.js", "help/index.html"):
        (tmp_path / "dist" / name).write_text(name)
    return serve_mirror(toml=ROUTES)


@one_interface
def test_page_that_no_file_matches_gets_the_fallback(server):
    for asked in [("/app",), ("/app/",), ("/app/users/7?a",), ("/app/users/a.b", BROWSER)]:
        answer = ask(server, *asked)
        assert (answer.status, answer.body) == (200, b"index.html"), asked
        assert answer.headers["Cache-Control"] == "no-cache"
    assert ask(server, "/app/a", f"If-None-Match: {answer.headers['ETag']}").status == 304
    assert ask(server, "/app/main.js").body == b"main.js"


@one_interface
def test_folder_gives_its_index(server):
    assert ask(server, "/app/help/").body == b"help/index.html"
    assert ask(server, "//app/help?a").headers["Location"] == "/app/help/?a"
    assert ask(server, "/app/own/").status == 403


@one_interface
def test_all_else_goes_to_the_app(server):
    answers = [
        ask(server, "/app/missing.js", "Accept: */*"),
        ask(server, "/app/users", "Accept: application/json, */*"),
        ask(server, "/app/users", BROWSER, method="POST"),
        ask(server, "/app/api/users", BROWSER),
        ask(server, "/plain/", BROWSER),
    ]

    assert [answer.headers["X-From"] for answer in answers] == ["app"] * 5
