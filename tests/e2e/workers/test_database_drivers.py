"""What is done about database drivers without a database. The rest is in `tests/e2e/databases`."""

APP = """
import sys
{}

def app(environ, start_response):
    start_response("200 OK", [])
    return [str({}).encode()]
"""


def test_a_version_that_is_not_understood_is_left_alone(serve, write):
    write("psycopg2.py", "__version__ = '7.0'\ndef connect(): ...")
    write("app.py", APP.format("from psycopg2 import connect", "vars(connect)"))

    server = serve("app:app", "--workers", 2, "--preload")

    assert server.get("/").text == "{}"
    server.wait_for_log("psycopg2 is left alone")
    assert server.log().count("psycopg2 is left alone") == 1


def test_an_app_without_a_driver_loads_none_of_the_wrappers(serve, write):
    write("app.py", APP.format("", "'forebay._databases.gate' in sys.modules"))

    assert serve("app:app").get("/").text == "False"


def test_pymysql_may_stand_in_for_mysqlclient(serve, write):
    imports = "import pymysql; pymysql.install_as_MySQLdb(); import MySQLdb"
    write("app.py", APP.format(imports, "MySQLdb.connect is pymysql.connections.Connection"))

    server = serve("app:app")

    assert server.get("/").text == "True"
    assert "left alone" not in server.log()


def test_a_pool_may_be_imported_before_its_driver(serve, write):
    imports = "from psycopg_pool import ConnectionPool"
    write("app.py", APP.format(imports, "hasattr(ConnectionPool.getconn, '__wrapped__')"))

    server = serve("app:app")

    assert server.get("/").text == "True"
    assert "left alone" not in server.log()


def test_a_tracer_that_was_there_first_patches_the_wrapped_driver(serve, write, tmp_path):
    write(
        "sitecustomize.py",
        """
        import wrapt

        @wrapt.when_imported("psycopg")
        def trace(psycopg):
            psycopg.was_wrapped = hasattr(psycopg.connect, "__wrapped__")
            wrapt.wrap_function_wrapper(psycopg, "connect", lambda *_: "traced")
        """,
    )
    write("app.py", APP.format("import psycopg", "(psycopg.was_wrapped, psycopg.connect())"))

    server = serve("app:app", env={"PYTHONPATH": str(tmp_path)})

    assert server.get("/").text == "(True, 'traced')"


def test_a_tracer_that_has_already_patched_the_driver_keeps_its_patches(serve, write, tmp_path):
    write(
        "sitecustomize.py",
        """
        import psycopg, wrapt

        wrapt.wrap_function_wrapper(psycopg, "connect", lambda *_: 1 / 0)
        wrapt.wrap_function_wrapper(psycopg.Connection, "connect", lambda *_: [][0])
        """,
    )
    calls = """
import psycopg

def failure(connect):
    try:
        connect("host=127.0.0.1 port=1")
    except Exception as error:
        return type(error).__name__
"""
    write(
        "app.py",
        APP.format(calls, "[*map(failure, (psycopg.connect, psycopg.Connection.connect))]"),
    )

    server = serve("app:app", env={"PYTHONPATH": str(tmp_path)})

    assert server.get("/").text == "['ZeroDivisionError', 'IndexError']"
    assert "left alone" not in server.log()
