"""The corners of PEP 3333."""

import gzip
from http.client import IncompleteRead

import pytest

from tests.e2e.helpers.clients import ONE_THREAD, blocks, digest, head, read_head, read_reply

FILE_APP = """
import gzip

def app(environ, start_response):
    name = environ["PATH_INFO"][1:]
    file = (gzip.open if name.endswith(".gz") else open)(name, "rb")
    headers = []
    if environ["QUERY_STRING"]:
        offset, length = environ["QUERY_STRING"].split(",")
        file.read(int(offset))
        headers.append(("Content-Length", length))
    start_response("200 OK", headers)
    return environ["wsgi.file_wrapper"](file)
"""


@pytest.mark.parametrize("size", [10, 3_000_000], ids=["inline", "spooled"])
def test_chunked_upload_looks_like_one_of_known_length(serve_wsgi, size):
    server = serve_wsgi(
        code="""
        def app(environ, start_response):
            start_response("200 OK", [])
            seen = (
                environ["CONTENT_LENGTH"],
                len(environ["wsgi.input"].read()),
                environ["wsgi.input_terminated"],
                "HTTP_TRANSFER_ENCODING" in environ,
            )
            return [repr(seen).encode()]
        """
    )

    reply = server.request("POST", "/", content=iter([bytes(size // 2)] * 2))

    assert reply.text == repr((str(size), size, True, False))


def test_generator_sets_its_status_late_and_may_replace_it(serve_wsgi):
    server = serve_wsgi(
        code="""
        def app(environ, start_response):
            start_response("401 Unauthorized", [("X-First", "1"), ("Content-Length", "0")])
            yield b""
            if environ["PATH_INFO"] == "/fail":
                try:
                    raise LookupError
                except LookupError:
                    start_response("503 Sorry", [], sys.exc_info())
                yield b"sorry"
        """
    )

    plain, replaced = server.get("/"), server.get("/fail")

    assert (plain.status_code, plain.headers["x-first"]) == (401, "1")
    assert (replaced.status_code, replaced.text) == (503, "sorry")
    assert "x-first" not in replaced.headers


def test_exc_info_after_write_cuts_the_reply_off_and_is_logged(serve_wsgi, journal):
    server = serve_wsgi(
        code="""
        def app(environ, start_response):
            start_response("200 OK", [])(b"begun")
            journal.wait("release")
            try:
                raise LookupError("too late")
            except LookupError:
                start_response("500 Oops", [], sys.exc_info())
            return [b"error page"]
        """
    )

    with read_head(server.begin("/")) as reply:
        assert reply.read(5) == b"begun"
        journal.add("release")
        with pytest.raises((IncompleteRead, ConnectionResetError)):
            reply.read()
    server.wait_for_log("LookupError: too late")


def test_write_raises_an_oserror_once_the_client_has_left(serve_wsgi, journal):
    server = serve_wsgi(
        code="""
        def app(environ, start_response):
            write = start_response("200 OK", [])
            try:
                while True:
                    write(bytes(1000))
            except Exception as error:
                journal.add("raised", isinstance(error, OSError))
                raise
        """
    )
    connection = server.begin("/")
    read_head(connection).close()

    connection.close()

    assert journal.wait("raised") == "True"


def test_write_kept_from_an_earlier_request_cannot_reach_a_later_client(serve_wsgi):
    server = serve_wsgi(
        *ONE_THREAD,
        code="""
        earlier = []

        def app(environ, start_response):
            earlier.append(start_response("200 OK", []))
            try:
                earlier[0](b"for the first client")
            except RuntimeError:
                return [b"refused"]
            return []
        """,
    )

    assert [server.get("/").text for _ in range(2)] == ["for the first client", "refused"]


def test_large_file_is_sent_whole_or_in_part_or_not_at_all(serve_wsgi, tmp_path):
    data = blocks(40)
    (tmp_path / "data").write_bytes(data)
    server = serve_wsgi(code=FILE_APP)

    whole, part = server.get("/data"), server.get("/data?70001,1000000")
    bodyless = server.request("HEAD", "/data")

    assert digest(whole.content) == digest(data)
    assert digest(part.content) == digest(data[70_001:1_070_001])
    assert whole.headers["content-length"] == bodyless.headers["content-length"] == str(len(data))


def test_file_is_sent_as_it_reads_and_not_as_it_is_stored(serve_wsgi, tmp_path):
    (tmp_path / "data.gz").write_bytes(gzip.compress(blocks(4), compresslevel=0))

    assert digest(serve_wsgi(code=FILE_APP).get("/data.gz").content) == digest(blocks(4))


def test_slow_reader_of_a_file_needs_no_thread_and_no_spool(serve_wsgi, tmp_path):
    (tmp_path / "data").write_bytes(blocks(500))
    server = serve_wsgi(*ONE_THREAD, "--max-spool-size", "1M", code=FILE_APP)

    with read_head(server.begin("/data")) as slow:
        assert server.get("/main.py").status_code == 200
        (tmp_path / "data").unlink()
        assert digest(slow.read()) == digest(blocks(500))


def test_file_that_each_request_writes_afresh_goes_to_its_own_client(serve_wsgi):
    code = """
        def app(environ, start_response):
            with open("report", "wb") as file:
                file.write(environ["QUERY_STRING"].encode() * 20_000_000)
            start_response("200 OK", [])
            return environ["wsgi.file_wrapper"](open("report", "rb"))
    """
    server = serve_wsgi(*ONE_THREAD, code=code)

    with read_head(server.begin("/?a")) as slow:
        assert set(server.get("/?b").content) == set(b"b")
        assert digest(slow.read()) == digest(b"a" * 20_000_000)


def test_file_that_shrinks_while_it_is_sent_does_not_look_complete(serve_wsgi, tmp_path):
    (tmp_path / "data").write_bytes(blocks(500))
    server = serve_wsgi(code=FILE_APP)

    with read_head(server.begin("/data")) as reply:
        (tmp_path / "data").write_bytes(b"")
        with pytest.raises((IncompleteRead, ConnectionResetError)):
            reply.read()
    assert server.get("/main.py").status_code == 200


@pytest.mark.parametrize("body", ['"text"', '["text"]', "None"])
def test_body_of_the_wrong_type_gets_500_and_an_explanation(serve_wsgi, body):
    server = serve_wsgi(
        code=f"""
        def app(environ, start_response):
            start_response("200 OK", [])
            return {body}
        """
    )

    assert server.get("/").status_code == 500
    server.wait_for_log("must be")


def test_standard_librarys_validator_finds_no_fault(serve_wsgi):
    server = serve_wsgi(
        code="""
        import warnings
        from wsgiref.validate import WSGIWarning, validator

        warnings.simplefilter("error", WSGIWarning)

        @validator
        def app(environ, start_response):
            start_response("200 OK", [("Content-Type", "text/plain")])
            return [environ["wsgi.input"].read(4)]
        """
    )

    assert read_reply(server.connect(head("POST", "/", "Content-Length: 4") + b"body")) == (
        200,
        b"body",
    )


def test_lone_thread_can_use_signal_handlers(serve_wsgi):
    server = serve_wsgi(
        *ONE_THREAD,
        code="""
        import signal, time

        @action
        def alarm():
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.01)
                time.sleep(600)
            except KeyboardInterrupt:
                return "interrupted"
        """,
    )

    assert server.get("/alarm").json() == "interrupted"
