"""`--static`, and the files that ASGI apps hand over."""

import gzip
import os
import random
from http.client import IncompleteRead

import pytest

from tests.e2e.helpers.clients import blocks, head, read_head
from tests.e2e.helpers.edge import ask, read_answer
from tests.e2e.helpers.http2 import Http2
from tests.e2e.helpers.monitoring import ADMIN, wait_for_status
from tests.server import eventually

CSS = b"body { color: teal }"


@pytest.fixture
def interface():
    return "wsgi"


@pytest.fixture
def files(tmp_path):
    directory = tmp_path / "files"
    (directory / "css").mkdir(parents=True)
    (directory / "css/site.css").write_bytes(CSS)
    return directory


@pytest.fixture
def server(serve_mirror, files):
    return serve_mirror("--static", f"/static={files}")


def is_from_the_app(answer):
    return answer.headers["X-From"] == "app"


def test_file_has_its_type_and_its_lifetime(server, files):
    for name, kind, lifetime in [
        ("a.css", "text/css; charset=utf-8", "max-age=60"),
        ("a.db8f2edc0c8a.MJS", "text/javascript; charset=utf-8", "immutable"),
        ("café 1+1.svg", "image/svg+xml", "max-age=60"),
        ("a.tar.gz", "application/gzip", "max-age=60"),
        ("LICENSE", "application/octet-stream", "max-age=60"),
    ]:
        (files / name).write_text(name)

        reply = server.get(f"/static/{name}?v=1")

        assert (reply.content, reply.headers["content-type"]) == (name.encode(), kind)
        assert reply.headers["cache-control"].endswith(lifetime)


def test_files_may_come_change_and_go(server, files):
    path = files / "late.txt"
    assert is_from_the_app(ask(server, "/static/late.txt"))
    tags = set()
    for text in (b"one", b"other", b""):
        path.write_bytes(text)
        answer = ask(server, "/static/late.txt")
        assert (answer.status, answer.body) == (200, text)
        tags.add(answer.headers["ETag"])
    path.unlink()

    assert is_from_the_app(ask(server, "/static/late.txt"))
    assert len(tags) == 3


def test_conditions(server, files):
    os.utime(files / "css/site.css", (0, 1_500_000_000))
    first = ask(server, "/static/css/site.css")
    tag, date, earlier = (
        first.headers["ETag"],
        "Fri, 14 Jul 2017 02:40:00 GMT",
        "Thu, 13 Jul 2017 02:40:00 GMT",
    )
    assert first.headers["Last-Modified"] == date

    for status, *headers in [
        (304, f'If-None-Match: "other", W/{tag}'),
        (304, f"If-Modified-Since: {date}"),
        (200, f"If-Modified-Since: {earlier}"),
        (200, "If-Modified-Since: yesterday"),
        (200, 'If-None-Match: "other"', f"If-Modified-Since: {date}"),
        (412, f"If-Match: W/{tag}"),
        (412, f"If-Unmodified-Since: {earlier}"),
        (206, "Range: bytes=0-0", f"If-Range: {tag}"),
        (206, "Range: bytes=0-0", f"If-Range: {date}"),
        (200, "Range: bytes=0-0", 'If-Range: "other"'),
    ]:
        answer = ask(server, "/static/css/site.css", *headers)
        assert answer.status == status, headers
        assert status == 412 or answer.headers["ETag"] == tag


@pytest.mark.parametrize("size", [1000, 1_000_000], ids=["in memory", "from disk"])
def test_ranges_and_head(server, files, size):
    content = random.Random(1).randbytes(size)
    (files / "data").write_bytes(content)
    connection = server.connect()

    def get(*headers, method="GET"):
        connection.sendall(head(method, "/static/data", *headers))
        return read_answer(connection, method)

    for wanted, first, last in [
        ("0-9", 0, 9),
        ("7-", 7, size - 1),
        ("-10", size - 10, size - 1),
        (f"-{2 * size}", 0, size - 1),
        (f"990-{10**30}", 990, size - 1),
    ]:
        answer = get(f"Range: bytes={wanted}")
        assert (answer.status, answer.body) == (206, content[first : last + 1])
        assert answer.headers["Content-Range"] == f"bytes {first}-{last}/{size}"
    for wanted in (f"{size}-", "-0"):
        answer = get(f"Range: bytes={wanted}")
        assert (answer.status, answer.headers["Content-Range"]) == (416, f"bytes */{size}")
    assert {get(f"Range: {it}").body for it in ("bytes=5-1", "bytes=0-1,4-5", "pages=1-2")} == {
        content
    }
    assert get(method="HEAD").headers["Content-Length"] == str(size)
    assert get(method="DELETE").status == 405
    assert Http2(server.connect()).get("/static/data").body == content


def test_compressed_copy_is_chosen_by_negotiation(server, files):
    (files / "css/site.css.br").write_bytes(b"brotli")
    (files / "css/site.css.gz").write_bytes(gzip.compress(CSS))

    def get(accepted, *headers):
        return ask(server, "/static/css/site.css", f"Accept-Encoding: {accepted}", *headers)

    answers = [get(it) for it in ("gzip, br", "br;q=0.5, gzip", "br;q=0, deflate")]

    assert [it.headers["Content-Encoding"] for it in answers] == ["br", "gzip", None]
    assert [answers[0].body, gzip.decompress(answers[1].body), answers[2].body] == [
        b"brotli",
        CSS,
        CSS,
    ]
    assert len({it.headers["ETag"] for it in answers}) == 3
    cached = get("br", f"If-None-Match: {answers[0].headers['ETag']}")
    assert cached.status == 304
    assert {it.headers["Vary"] for it in (*answers, cached)} == {"Accept-Encoding"}
    assert answers[0].headers["Content-Type"] == "text/css; charset=utf-8"

    os.utime(files / "css/site.css.br", (0, 0))
    assert get("gzip, br").headers["Content-Encoding"] == "gzip"


def test_misses_go_to_the_next_directory_and_then_to_the_app(serve_mirror, files, tmp_path):
    (tmp_path / "public/static").mkdir(parents=True)
    (tmp_path / "public/static/other.txt").write_text("other")
    os.mkfifo(files / "pipe")
    server = serve_mirror(
        "--static", "/static=files", "--static", "/=public", "--root-path", "/app"
    )

    assert ask(server, "/app/static/other.txt").body == b"other"
    for path in (
        "/",
        "/static",
        "/static/css",
        "/static/css/site.css/",
        "/static/pipe",
        "/staticcss/site.css",
    ):
        assert ask(server, path).json()["path"] == path
    assert server.request("POST", "/static/none", content="kept").json()["body"] == "kept"


def test_one_file_may_be_mounted(serve_mirror, files):
    server = serve_mirror(
        "--static", "/a.css=files/css/site.css", "--static", "/=files/css/site.css"
    )

    assert [ask(server, path).body for path in ("/a.css", "/")] == [CSS, CSS]
    assert all(is_from_the_app(ask(server, path)) for path in ("/a.css/", "/a.css/x", "/site.css"))


def test_tag_follows_the_content_when_a_build_fixes_the_time(server, files):
    def tag_for(text):
        (files / "next").write_text(text)
        os.utime(files / "next", (0, 4_000_000_000))
        (files / "next").replace(files / "built")
        headers = ask(server, "/static/built").headers
        assert "2096" not in headers["Last-Modified"]
        return headers["ETag"]

    assert tag_for("one") == tag_for("one") != tag_for("two")


def test_private_key_in_the_directory_is_denied(serve_mirror, authority):
    server = serve_mirror(*authority.options, "--static", "/all=.")

    assert [server.get(f"/all/{name}.pem").status_code for name in ("cert", "key")] == [200, 403]
    server.wait_for_log("denying /all/key.pem, where --static has the private key")


def test_dotfiles_are_hidden_but_for_well_known(server, files):
    for name in (".env", ".git/config", ".well-known/.hidden", ".well-known/security.txt"):
        (files / name).parent.mkdir(exist_ok=True)
        (files / name).write_text("content")

    for name in (".env", "%2eenv", ".git/config", ".well-known/.hidden", ".well-known/../.env"):
        assert is_from_the_app(ask(server, f"/static/{name}"))
    assert ask(server, "/static/.well-known/security.txt").body == b"content"


def test_symlinks_are_followed_only_inside_the_directory(serve_mirror, files, tmp_path):
    (tmp_path / "files-private").mkdir()
    (tmp_path / "files-private/secret").write_text("secret")
    (tmp_path / "current").symlink_to("files")
    (files / "inside").symlink_to(files / "css/site.css")
    (files / "file").symlink_to("../files-private/secret")
    (files / "directory").symlink_to(tmp_path / "files-private")
    (files / "css/site.css.gz").symlink_to(tmp_path / "files-private/secret")
    (files / "loop").symlink_to("loop")
    server = serve_mirror("--static", "/static=current")

    assert ask(server, "/static/inside").body == CSS
    assert ask(server, "/static/css/site.css", "Accept-Encoding: gzip").body == CSS
    for name in ("file", "directory/secret", "loop"):
        assert is_from_the_app(ask(server, f"/static/{name}"))
    server.wait_for_log("a symlink leads out of its --static directory")

    (tmp_path / "next").symlink_to("files-private")
    (tmp_path / "next").replace(tmp_path / "current")
    assert ask(server, "/static/secret").body == b"secret"


def test_no_spelling_reaches_a_file_that_is_outside_hidden_or_denied(serve_mirror, files, tmp_path):
    (files / "private").mkdir()
    (files / "out").symlink_to(tmp_path)
    for path in (tmp_path / "key", files / ".key", files / "private/key"):
        path.write_text("leaked")
    (files / "key").write_text("public")
    toml = 'static = ["/static=files"]\n[[route]]\npath = "/static/private"\ndeny = ["*"]'
    connection = serve_mirror(toml=toml).connect()
    segments = [
        "..",
        "%2e%2E",
        ".",
        "",
        "static",
        "css",
        "out",
        "private",
        "%70rivate",
        "%00",
        "%252e%252e",
        "..;",
        "%c0%ae%c0%ae",
        str(tmp_path),
    ]
    separators = ["/", "/", "/", "//", "%2f", "%5c", "\\"]
    chooser, bodies = random.Random(6), set()

    for _ in range(3000):
        steps = [
            chooser.choice(it) for _ in range(chooser.randrange(5)) for it in (segments, separators)
        ]
        target = "/static/" + "".join(steps) + chooser.choice(["key", "key", ".key", "key%00.css"])
        connection.sendall(head("GET", target))
        bodies.add(body := read_answer(connection).body)
        assert body != b"leaked", target

    assert {b"public", b"403 Forbidden\n"} <= bodies


def test_files_are_served_while_no_worker_can(serve_wsgi, files, journal):
    server = serve_wsgi("--workers", 1, "--static", "/static=files")
    server.begin("/hold")
    journal.wait("held")

    assert ask(server, "/static/css/site.css").body == CSS


def test_file_that_shrinks_never_looks_complete_and_one_that_is_left_is_closed(server, files):
    with open(files / "large", "wb") as file:
        file.truncate(2**30)
    [front] = server.pids("forebay-front")

    def is_open():
        directory = f"/proc/{front}/fd"
        return any(
            os.path.realpath(f"{directory}/{it}").endswith("large") for it in os.listdir(directory)
        )

    with server.begin("/static/large", receive_buffer=4096) as left, read_head(left):
        assert is_open()
    eventually(lambda: not is_open())

    with read_head(server.begin("/static/large")) as reply:
        os.truncate(files / "large", 0)
        with pytest.raises(IncompleteRead):
            reply.read()


PATHSEND = """
@route
async def file(scope, receive, send, path, length=""):
    assert "http.response.pathsend" in scope["extensions"]
    await start(send, [(b"content-length", length.encode())] if length else [])
    try:
        await send({"type": "http.response.pathsend", "path": os.path.abspath(path)})
    except Exception as error:
        journal.add("raised", type(error).__name__)
"""


def test_asgi_app_may_hand_over_a_file(serve_asgi, tmp_path, journal):
    (tmp_path / "data").write_bytes(content := blocks(20))
    os.mkfifo(tmp_path / "pipe")
    server = serve_asgi(code=PATHSEND)

    assert ask(server, "/file?path=data").body == content
    assert ask(server, f"/file?path=data&length={len(content)}").body == content
    assert ask(server, "/file?path=data&length=10").body == content[:10]
    assert ask(server, "/file?path=data&length=10", method="HEAD").status == 200
    for query in ("path=none", "path=pipe", f"path=data&length={len(content) + 1}"):
        with pytest.raises((IncompleteRead, AssertionError)):
            ask(server, f"/file?{query}").json()
    journal.wait("raised", 3)
    assert journal.find("raised") == ["FileNotFoundError", "OSError", "RuntimeError"]


@pytest.mark.linux("only there can a file be put out of the cache")
def test_file_that_is_only_partly_in_the_systems_cache_arrives_whole(server, files):
    content = blocks(40)
    with (files / "large.bin").open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), len(content) // 3, 0, os.POSIX_FADV_DONTNEED)

    assert server.get("/static/large.bin").content == content


def test_front_is_the_nearest_limit_of_a_server_that_only_sends_files(serve_mirror, files):
    server = serve_mirror(*ADMIN, "--static", f"/static={files}", "--cpu-limit", 8)

    def is_nearest(status):
        assert server.get("/static/css/site.css").content == CSS
        return status["nearest_limit"] == "front"

    wait_for_status(server, is_nearest)
