"""How each framework's routes are laid over a path."""

import pytest

from forebay._worker.patterns.frameworks import asgi_pattern
from forebay._worker.patterns.matching import match
from forebay._worker.patterns.syntax import django_parts, flask_parts, starlette_parts


def letters(pattern):
    """For each segment: `l` is literal, `v` variable, and `t` part of the tail."""
    if pattern is None:
        return None
    depth, variables, tail = pattern
    return "".join("lv"[variables >> place & 1] for place in range(depth - tail)) + "t" * tail


@pytest.mark.parametrize(
    ("route", "path", "expected"),
    [
        ("", "/", "l"),
        ("blog/<slug:slug>/", "/blog/blog/", "lvl"),
        ("@<name>/feed.xml", "/@ada/feed.xml", "vl"),
        ("files/<path:rest>", "/files/a", "lt"),
        ("admin/user/<path:id>/change/", "/admin/user/a/b/change/", "llvvll"),
        ("repo/<own:name>", "/repo/a/b", "ltt"),
        (r"^robots\.txt$", "/robots.txt", "l"),
        (r"api/<int:v>/users/(?P<pk>[^/.]+)/?$", "/api/1/users/ada", "lvlv"),
        (r"^tag/[\w-]+/\Z", "/tag/no-group/", "lvl"),
        (r"^media/(?P<path>.*)$", "/media/", "lt"),
        (r"^app/", "/app/any/thing", "ltt"),
        (r"^", "/anything", "t"),
        (r"^((?:[\w\-]+/)*)$", "/wagtail/", "tt"),
        (r"^([\w\-/]*)$", "/wagtail", "t"),
        (r"unanchored/$", "/x/unanchored/", None),
        ("<path:rest>", "/" * 300, None),
    ],
)
def test_django(route, path, expected):
    assert letters(match(django_parts(route), path)) == expected


@pytest.mark.parametrize(
    ("parts", "path", "expected"),
    [
        (flask_parts("/u/<string(length=2):code>/<any(a, b):kind>"), "/u/en/a", "lvv"),
        (flask_parts("/loose/"), "/loose", "l"),
        (flask_parts("/<path:rest>/"), "/a/", "tt"),
        (starlette_parts("/img/{name}.{kind:str}/{rest:path}"), "/img/a.png/b/c", "lvtt"),
        (starlette_parts("/a/{b}"), "/other/b", None),
    ],
)
def test_flask_and_starlette(parts, path, expected):
    assert letters(match(parts, path)) == expected


def test_a_path_that_the_app_has_rewritten_has_no_pattern():
    assert asgi_pattern({"route": object(), "path": "/new"}, "/old") is None
