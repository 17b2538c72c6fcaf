"""The capitals of a reply's header names, which some clients compare exactly."""

from tests.e2e.helpers.clients import head
from tests.e2e.helpers.edge import ask, read_answer
from tests.e2e.helpers.http2 import Http2

NAMED_BY_THE_QUERY = """
def app(environ, start_response):
    start_response("200 Fine", [(name, "1") for name in environ["QUERY_STRING"].split(",")])
    return [b"ok"]
"""
NAMES = ["Location", "ETag", "ETag", "WWW-Authenticate", "X-API-Key", "x-lower", "X_Under", "P3P"]


def test_wsgi_names_are_sent_as_the_app_spelt_them(shared):
    connection = shared("wsgi", code=NAMED_BY_THE_QUERY).connect()

    for names in (NAMES, ["Location"], ["Etag", "X-Api-KEY"], NAMES):
        connection.sendall(head("GET", f"/?{','.join(names)}"))

        assert read_answer(connection).headers.keys() == [*names, "Content-Length", "Date"]


def test_names_that_are_never_the_same_twice_keep_their_capitals(shared):
    server = shared("wsgi", code=NAMED_BY_THE_QUERY)

    for number in range(300):
        assert f"X-ID{number}" in ask(server, f"/?X-ID{number}").headers.keys()  # noqa: SIM118


def test_more_odd_names_than_can_be_kept_are_all_sent(shared):
    names = [f"x-{number}" for number in range(150)]
    connection = shared("wsgi", code=NAMED_BY_THE_QUERY).connect(
        head("GET", f"/?{','.join(names)}")
    )

    with connection.makefile() as reply:
        lines = list(iter(reply.readline, "\n"))

    assert lines[0] == "HTTP/1.1 200 Fine\n"
    assert [line.partition(":")[0].lower() for line in lines[1:151]] == names


def test_http2_names_are_in_lower_case(shared):
    server = shared("wsgi", code=NAMED_BY_THE_QUERY)

    assert "etag" in Http2(server.connect()).get("/?ETag").headers


def test_asgi_names_are_in_lower_case(shared):
    assert all(map(str.islower, ask(shared("asgi"), "/pid").headers))
