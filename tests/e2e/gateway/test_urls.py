"""Characters that a URL ought to escape, and that gunicorn and uvicorn pass as they are."""

import json
import re
import string

import pytest

from tests.e2e.helpers.clients import head, read_reply, read_until_closed
from tests.e2e.helpers.edge import ask, read_answer
from tests.e2e.helpers.http2 import Http2
from tests.e2e.helpers.parking import DONE, NOT_YET, one_interface, park
from tests.e2e.transport.test_uwsgi_protocol import UWSGI, packet

PATH = "/a" + string.punctuation.translate(dict.fromkeys(b"#?%"))
QUERY = 'filter={"a":1}&where=age>3&' + string.punctuation.replace("#", "")
MIXED = '/<%3C`%60|?"%22>%3E|'
RAW = """
def wsgi(environ, start_response):
    start_response("200 OK", [])
    assert environ["RAW_URI"] == environ["REQUEST_URI"]
    assert environ["RAW_URI"].endswith("?" + environ["QUERY_STRING"])
    return [environ["RAW_URI"].encode()]

async def asgi(scope, receive, send):
    body = scope["raw_path"] + b"?" + scope["query_string"]
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": body})
"""
ECHO = """
async def app(scope, receive, send):
    assert scope["type"] == "websocket"
    await receive()
    await send({"type": "websocket.accept"})
    text = scope["query_string"].decode() + (await receive())["text"]
    await send({"type": "websocket.send", "text": text})
"""
RULES = """
route = [
    { path = "/a%3Cb%3E", deny = ["*"] },
    { path = "/c|d", deny = ["*"] },
    { path = "/door", rewrite = "/a%3Cb%3E" },
    { path = "/moved`", redirect = "/here" },
]
"""


@pytest.mark.parametrize("protocol", ["HTTP/1", "uwsgi"])
def test_all_printable_characters_reach_the_app_unchanged(serve_mirror, protocol):
    server, target = serve_mirror(*UWSGI * (protocol == "uwsgi")), f"{PATH}?{QUERY}"

    if protocol == "HTTP/1":
        body = ask(server, target).body
    else:
        body = read_reply(server.connect(packet(target)))[1]

    seen = json.loads(body)
    assert (seen["path"], seen["query"]) == (PATH, QUERY)


@one_interface
def test_they_outlast_a_rewrite_and_cannot_break_an_access_line(serve_mirror):
    toml = '[[route]]\npath = "/old"\nrewrite = "/new"'
    server = serve_mirror("--access-log", "--log-format", "json", toml=toml)

    seen = ask(server, f"/old/<b>?{QUERY}").json()

    assert (seen["path"], seen["query"]) == ("/new/<b>", QUERY)
    server.wait_for_log('"access"')
    lines = map(json.loads, server.log().splitlines())
    assert ("/old/%3Cb%3E", QUERY) in [(it.get("path"), it.get("query")) for it in lines]


@one_interface
def test_spaces_and_control_characters_are_still_refused(shared_mirror):
    server = shared_mirror()

    for character in " \t\r\0\x1b\x7f":
        assert ask(server, f"/a{character}b").status == 400
        assert ask(server, f"/?a{character}b").status == 400


@pytest.mark.parametrize("protocol", ["http", "uwsgi"])
def test_nothing_is_escaped_or_unescaped(serve_each, interface, protocol):
    server = serve_each("--protocol", protocol, code=f"{RAW}\napp = {interface}")
    request = head("GET", MIXED) if protocol == "http" else packet(MIXED, PATH_INFO="/<<``|")

    assert read_reply(server.connect(request)) == (200, MIXED.encode())


@pytest.mark.parametrize("has_tls", [False, True])
def test_pipelined_targets_and_bodies_are_unchanged(serve_mirror, authority, has_tls):
    server = serve_mirror(*authority.options * has_tls)
    decoy = head("GET", MIXED)
    chunked = b"%x\r\n%b\r\n0\r\n\r\n" % (len(decoy), decoy)
    requests = [
        head("POST", "/<?>", f"Content-Length: {len(decoy)}") + decoy,
        head("POST", '/`?"', "Transfer-Encoding: chunked") + chunked,
        head("GET", "/|?|"),
        head("GET", "/>?<", "Connection: close"),
    ]
    data = b"".join(requests)

    for size in (1, 7, len(data)):
        connection = authority.secure(server.connect()) if has_tls else server.connect()
        for start in range(0, len(data), size):
            connection.sendall(data[start : start + size])

        replies = map(json.loads, re.findall(rb"\{.*?\}", read_until_closed(connection)))
        assert [(it["path"], it["query"], it["body"].encode()) for it in replies] == [
            ("/<", ">", decoy),
            ("/`", '"', decoy),
            ("/|", "|", b""),
            ("/>", "<", b""),
        ]


@pytest.mark.parametrize("interface", ["asgi"])
def test_a_message_sent_with_a_handshake_is_unchanged(shared, interface):
    server = shared(interface, code=ECHO)
    key = "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ=="
    upgrade = ("Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", key)
    text = b'GET /<"> HTTP/1.1\r\n\r\n'
    frame = bytes([0x81, 0x80 | len(text), 0, 0, 0, 0]) + text

    connection = server.connect(head("GET", "/?<>", *upgrade) + frame)

    received = b""
    while b"<>" + text not in received:
        more = connection.recv(4096)
        assert more, received
        received += more


@one_interface
def test_rules_and_files_treat_them_as_escaped(serve_mirror, tmp_path, write):
    (tmp_path / "files").mkdir()
    write("files/<x>.txt", "angles")
    write("files/|x|.txt", "bars")
    server = serve_mirror("--static", "/files=files", toml=RULES)

    for target in ("/a<b>", "/a%3Cb>/x", "/x>/../a<b%3e?<", "http://test/a<b>", "/door?<"):
        assert ask(server, target).status == 403, target
    assert ask(server, "/c<d").json()["path"] == "/c<d"
    assert ask(server, "/files/<x>.txt?>").body == b"angles"
    assert ask(server, '/moved`/<?">').headers["Location"] == "/here/%3C?%22%3E"


@one_interface
def test_a_redirect_to_https_escapes_them(serve_mirror):
    server = serve_mirror("--redirect-to-https")

    assert ask(server, '/<`?">').headers["Location"] == "https://test/%3C%60?%22%3E"


@one_interface
@pytest.mark.parametrize("start", ["/", "/?"])
def test_each_counts_as_one_byte_of_the_head(serve_mirror, start):
    server = serve_mirror("--max-header-size", "32K")
    target = start + ">" * (32 * 1024 - len(head("GET", start)))

    assert read_answer(server.connect(head("GET", target))).status == 200
    assert read_answer(server.connect(head("GET", target + ">"))).status == 431


@one_interface
def test_http2_refuses_only_that_stream(shared_mirror):
    client = Http2(shared_mirror().connect())
    upload = client.begin("/", method="POST", has_body=True)

    for target in ('/?"', "/?<", "/?>", "/<", "/>", "/`"):
        assert client.get(target).reset == 1, target  # PROTOCOL_ERROR
    client.send(upload, b"whole")

    assert json.loads(client.finish(upload).body)["body"] == "whole"
    assert client.get("/?%3E").status == 200


@one_interface
def test_such_a_request_can_be_parked(serve_script, script):
    script.set("/<start>", park("/result"))
    script.set("/result", NOT_YET, DONE)

    assert ask(serve_script(), '/<start>?a="b"').body == b"done"
