"""`--internal`, and ranges of the files that an app opens."""

import os
import time

import pytest

from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.clients import blocks, head, read_reply
from tests.e2e.helpers.edge import ask
from tests.e2e.helpers.parking import one_interface, park

CONTENT = blocks(5)
INTERNAL = ("--internal", "/protected=private")
OWN = [("Content-Type", "application/x-own"), ("Content-Disposition", "attachment; filename=a")]


@pytest.fixture(autouse=True)
def private(tmp_path):
    (directory := tmp_path / "private/ada").mkdir(parents=True)
    (directory / "é 100%.pdf").write_bytes(CONTENT)
    (directory / "note.txt").write_text("note")
    (directory.parent / "other.txt").write_text("secret")
    (tmp_path / "secret.txt").write_text("secret")
    (directory / "link.txt").symlink_to(tmp_path / "secret.txt")
    return directory


def accel(url, *headers, **options):
    return Reply(headers=[("X-Accel-Redirect", url), *headers], **options)


def assert_hidden(answer):
    assert not [name for name in answer.headers if name.lower().startswith(("x-accel", "x-send"))]
    assert b"protected" not in answer.body


@pytest.mark.parametrize("header", ["X-Accel-Redirect", "x-sendfile"])
def test_file_is_sent_with_the_apps_headers_ranges_and_conditions(
    serve_script, script, private, header
):
    is_url = header == "X-Accel-Redirect"
    value = "/protected/ada/%C3%A9%20100%25.pdf?a" if is_url else f"{private}/é 100%.pdf"
    # Flask gives the file's length, and no body.
    fields = [("Content-Length", len(CONTENT)), (header, value), ("Set-Cookie", "a=b"), *OWN]
    script.set("/", Reply(headers=[(name, str(it)) for name, it in fields]))
    server = serve_script(*INTERNAL)

    whole = ask(server, "/")
    part = ask(server, "/", "Range: bytes=70000-70009", f"If-Range: {whole.headers['ETag']}")
    known = ask(server, "/", f"If-None-Match: {whole.headers['ETag']}")

    assert (whole.status, whole.body) == (200, CONTENT)
    assert [(name, whole.headers[name]) for name, _ in OWN] == OWN
    assert whole.headers["Cache-Control"] == "private, no-cache"
    assert (part.status, part.body) == (206, CONTENT[70000:70010])
    assert (known.status, known.headers["Set-Cookie"]) == (304, "a=b")
    assert ask(server, "/", "Range: bytes=0-1", 'If-Range: "old"').body == CONTENT
    assert ask(server, "/", "Range: bytes=9999999-").status == 416
    assert ask(server, "/", method="HEAD").headers["Content-Length"] == str(len(CONTENT))
    assert ask(server, "/", 'If-Match: "row"', method="POST").body == CONTENT
    for answer in (whole, part, known):
        assert_hidden(answer)
    assert "error" not in server.log()


def test_apps_own_body_gives_way_and_the_connection_goes_on(serve_script, script):
    script.set("/", accel("/protected/ada/note.txt", body="unused", blocks=8))
    connection = serve_script(*INTERNAL).connect()

    for _ in range(3):
        connection.sendall(head("GET", "/"))
        assert read_reply(connection) == (200, b"note")


@one_interface
def test_nothing_outside_the_named_folder_is_sent(serve_script, script, private, tmp_path):
    server = serve_script(*INTERNAL)
    tails = [
        "../other.txt",
        "%2e%2e/other.txt",
        "..%2f..%2fsecret.txt",
        "link.txt",
        "no",
        "%00",
        "",
    ]

    for tail in tails:
        script.set("/url", accel(f"/protected/ada/{tail}"))
        script.set("/path", Reply(headers=[("X-Sendfile", f"{private}/{tail}")]))
        for answer in (ask(server, "/url"), ask(server, "/path")):
            assert answer.status == 404, tail
            assert_hidden(answer)
    script.set("/path", Reply(headers=[("X-Sendfile", f"{tmp_path}/secret.txt")]))
    assert ask(server, "/path").status == 500
    script.set("/refused", accel("/protected/ada/note.txt", status=403, body="no"))
    assert_hidden(refused := ask(server, "/refused"))
    assert (refused.status, refused.body) == (403, b"no")
    assert ask(server, "/protected/ada/note.txt").status == 404


@one_interface
@pytest.mark.parametrize("options", [(), ("--internal", "/elsewhere=private")])
def test_with_no_such_mount_it_is_500_and_the_log_names_the_option(serve_script, script, options):
    script.set("/", accel("/protected/ada/note.txt"))
    server = serve_script(*options)

    answer = ask(server, "/")

    assert answer.status == 500
    assert_hidden(answer)
    server.wait_for_log("X-Accel-Redirect /protected/ada/note.txt is under no --internal")


@one_interface
def test_with_no_mounts_a_trusted_proxy_gets_the_header_and_nobody_else(serve_script, script):
    script.set("/", accel("/protected/a", ("Cache-Control", "public, max-age=60")))
    server = serve_script("--cache", "--forwarded-allow-ips", "127.0.0.1")
    forwarded = "X-Forwarded-For: 192.0.2.1"

    assert ask(server, "/", forwarded).headers["X-Accel-Redirect"] == "/protected/a"
    assert ask(server, "/", forwarded, source="127.0.0.2").status == 500


@one_interface
def test_parked_request_may_end_in_a_file(serve_script, script):
    script.set("/job", park("/poll"))
    script.set("/poll", accel("/protected/ada/note.txt"))

    answer = ask(serve_script(*INTERNAL), "/job")

    assert (answer.body, answer.headers["Content-Type"]) == (b"note", "text/plain; charset=utf-8")


@one_interface
def test_static_directory_around_it_leaves_its_urls_to_the_app(serve_script, script):
    script.set("/media/ada/note.txt", Reply(403))
    server = serve_script("--static", "/media=private", "--internal", "/protected=private/ada")

    assert ask(server, "/media/other.txt").status == 200
    assert ask(server, "/media/ada/note.txt").status == 403
    assert ask(server, "/media//./%61da/note.txt").status == 404


WRAPPER = """
def app(environ, start_response):
    name, has_length = environ["PATH_INFO"][1:], environ["QUERY_STRING"]
    length = [("Content-Length", str(os.path.getsize(name)))] * bool(has_length)
    start_response("200 OK", [("ETag", '"one"'), *length])
    return environ["wsgi.file_wrapper"](open(name, "rb"))
"""


@pytest.mark.parametrize("query", ["", "?length"])
@pytest.mark.parametrize(("size", "age"), [(1000, 60), (len(CONTENT), 60), (len(CONTENT), -60)])
def test_wrapped_file_has_ranges_whoever_reads_it(serve_wsgi, tmp_path, size, age, query):
    (tmp_path / "file").write_bytes(content := CONTENT[:size])
    os.utime(tmp_path / "file", (time.time() - age,) * 2)
    server, target = serve_wsgi("--threads", 1, code=WRAPPER), f"/file{query}"

    whole = ask(server, target)

    assert (whole.body, whole.headers["Accept-Ranges"]) == (content, "bytes")
    for asked, part in [("0-0", content[:1]), ("500-", content[500:]), ("-7", content[-7:])]:
        answer = ask(server, target, f"Range: bytes={asked}", 'If-Range: "one"')
        assert (answer.status, answer.body) == (206, part)
        assert answer.headers["Content-Range"].endswith(f"/{size}")
    assert ask(server, target, "Range: bytes=0-0", 'If-Range: "two"').body == content
    assert ask(server, target, f"Range: bytes={size}-").status == 416
