"""An app that is installed, behind a module that only imports it."""

import pytest

SHOP = """
--- site-packages/shop/__init__.py
--- site-packages/shop/web.py
import flask

CARTS = []

def create_app():
    made = flask.Flask(__name__)
    made.post("/cart")(add)
    return made

def add():
    CARTS.append(1)
    return str(len(CARTS))
"""
PATH = "import sys; sys.path.append(__file__.replace('main.py', 'site-packages'))\n"


@pytest.mark.parametrize(
    ("main", "more"),
    [
        ("from shop.web import site\napp = site", "site = create_app()"),
        ("from shop.web import create_app as make\napp = make()", ""),
    ],
    ids=["app", "factory"],
)
def test_its_state_is_found(audit, main, more):
    [finding] = audit(PATH + main + SHOP + more)

    assert finding.kind == "state"
    assert "CARTS" in finding.text


def test_a_package_that_only_gives_a_view_is_still_a_library(audit):
    main = "import flask\nfrom shop.web import add\napp = flask.Flask(__name__)\napp.get('/')(add)"

    assert audit(PATH + main + SHOP) == []
