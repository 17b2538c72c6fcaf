"""Header text, from clients and from apps."""

import json

from tests.e2e.helpers.clients import digest, head, read_reply


def set_header(server, name, value):
    return server.get("/header", params={"name": name, "value": value})


def test_one_byte_text_is_sent_as_latin1(shared, interface):
    server = shared(interface)

    for value in ("plain", "caf\xe9 \xff", "\u20ac".encode().decode("latin-1")):
        assert (b"x-text", value.encode("latin-1")) in [
            (name.lower(), text) for name, text in set_header(server, "X-Text", value).headers.raw
        ]


def test_wider_text_is_an_error_in_the_app(serve_each):
    server = serve_each()
    # Cut down to their low bytes, the last two would be line breaks.
    texts = ["\u20ac", "\U0001f30a", "a\u010d\u010ab", "a\U0001000d\U0001000ab"]

    for text in texts:
        assert set_header(server, "X-Text", text).status_code == 500
        assert set_header(server, text, "plain").status_code == 500

    server.wait_for_log("a header's value is not Latin-1", len(texts))
    server.wait_for_log("a header's name is not Latin-1", len(texts))


def test_str_subclasses_of_every_width_are_read_correctly(serve_wsgi):
    """Their text is stored apart from the object, unlike that of a plain `str`."""
    server = serve_wsgi(
        code="""
        from urllib.parse import unquote

        class Text(str):
            pass

        def app(environ, start_response):
            value = Text(unquote(environ["QUERY_STRING"]))
            start_response(Text("200 OK"), [(Text("X-Text"), value)])
            return []
        """
    )

    replies = [server.get(f"/?{text}") for text in ("plain", "\xe9", "\u20ac", "\U0001f30a")]

    assert [reply.status_code for reply in replies] == [200, 200, 500, 500]
    assert [reply.headers["x-text"] for reply in replies[:2]] == ["plain", "\xe9"]


def test_each_kind_of_line_break_in_a_header_is_refused(serve_each):
    server = serve_each()

    for separator in ("\r", "\n", "\r\n", "\r\n ", "\0"):
        for value in (f"a{separator}X-Extra: 1", f"a{separator}"):
            reply = set_header(server, "X-Text", value)
            assert (reply.status_code, "x-extra" in reply.headers) == (500, False)

    server.wait_for_log("contains a line break")


def test_status_line_is_held_to_the_same_rules(serve_wsgi):
    server = serve_wsgi(
        code="""
        from urllib.parse import unquote

        def app(environ, start_response):
            start_response(unquote(environ["QUERY_STRING"]), [])
            return []
        """
    )

    assert (
        server.connect(head("GET", "/?299%20Tr%C3%A8s"))
        .recv(99)
        .startswith(b"HTTP/1.1 299 Tr\xe8s\r\n")
    )
    for status in ("200 OK%0D%0AX-Extra: 1", "200 \u20ac", "200 \U0001f30a", "OK"):
        assert server.get(f"/?{status}").status_code == 500


def test_wsgi_drops_underscore_names_and_logs_each_once(serve_wsgi):
    server = serve_wsgi("--underscore-headers", "X_Kept")
    headers = {"X-User": "proxy", "X_User": "client", "X_Other": "1", "X_Kept": "kept"}

    for _ in range(2):
        seen = server.get("/request", headers=headers).json()["headers"]
        assert (seen["x-user"], seen["x-kept"], "x-other" in seen) == ("proxy", "kept", False)

    server.stop()
    counts = [server.log().count(name) for name in ("x_user", "x_other", "x_kept")]
    assert counts == [1, 1, 0]


def test_asgi_keeps_underscore_names(shared):
    reply = shared("asgi").get("/request", headers={"X-User": "proxy", "X_User": "client"})

    assert reply.json()["headers"].items() >= {("x-user", "proxy"), ("x_user", "client")}


def test_wsgi_joins_cookie_fields_with_a_semicolon(shared):
    connection = shared("wsgi").connect(head("GET", "/request", "Cookie: a=1", "Cookie: b=2"))

    assert json.loads(read_reply(connection)[1])["headers"]["cookie"] == "a=1; b=2"


def test_post_that_offers_h2c_is_served_as_http1(shared, interface):
    offer = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"]
    connection = shared(interface).connect(
        head("POST", "/digest", *offer, "Content-Length: 4") + b"body"
    )

    assert read_reply(connection) == (200, digest(b"body"))
    connection.sendall(head("GET", "/pid"))
    assert read_reply(connection)[0] == 200
