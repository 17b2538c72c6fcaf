"""A database that is full makes a request wait. Every other error is the app's at once."""

import gettext
from pathlib import Path

import pytest

from bench.launcher import free_port
from forebay._databases.libraries.postgres import says_full
from tests.e2e.databases import servers
from tests.e2e.databases.watching import wait_for_database
from tests.e2e.helpers.clients import read_reply
from tests.e2e.helpers.monitoring import status
from tests.server import eventually

# With the app that uses it, and the classes of its connections and of its refusals.
POSTGRES = {
    "psycopg": ("drivers:wsgi", "psycopg.Connection", "psycopg.OperationalError"),
    "psycopg-async": ("drivers:asgi", "psycopg.AsyncConnection", "psycopg.OperationalError"),
    "psycopg2": ("drivers:wsgi", "psycopg2.extensions.connection", "psycopg2.OperationalError"),
    "asyncpg": (
        "drivers:asgi",
        "asyncpg.connection.Connection",
        "asyncpg.exceptions.TooManyConnectionsError",
    ),
}
MYSQL = {
    "mysqlclient": ("drivers:wsgi", "MySQLdb.connections.Connection", "MySQLdb.OperationalError"),
    "pymysql": ("drivers:wsgi", "pymysql.connections.Connection", "pymysql.err.OperationalError"),
}
DRIVERS = POSTGRES | MYSQL
# Longer than any test waits, so that a reply shows that nothing waited for it.
PATIENT = ("--queue-timeout", "10m")


def check_waits(server, env, refusal, kind):
    with servers.filled(env) as seen:
        assert refusal in seen
        client = server.begin("/once")
        wait_for_database(server, waiting=1)
        assert server.get("/nothing").status_code == 200

    assert read_reply(client) == (200, kind.encode())
    wait_for_database(server, waiting=0, held=0)


@pytest.mark.parametrize("driver", POSTGRES)
def test_it_waits_for_each_of_postgresqls_limits(serve_on, postgres, driver, subtests):
    app, kind, _ = DRIVERS[driver]
    postgres.execute(f"CREATE ROLE app LOGIN PASSWORD '{postgres.password}'")
    superuser = postgres.environment()
    plain = superuser | {"PGUSER": "app"}
    for env, change, refusal in (
        (superuser, "", "too many clients"),
        (plain, "", "slots are reserved"),
        (plain, "ALTER DATABASE postgres CONNECTION LIMIT 3", "for database"),
        (plain, "ALTER ROLE app CONNECTION LIMIT 2", "for role"),
    ):
        with subtests.test(refusal):
            postgres.execute(change)
            check_waits(serve_on(env, app, driver=driver), env, refusal, kind)


@pytest.mark.parametrize("driver", POSTGRES)
def test_it_waits_for_pgbouncer(serve_on, postgres, program, driver):
    app, kind, _ = DRIVERS[driver]
    with servers.pgbouncer(program("pgbouncer"), postgres, max_client_conn=3) as env:
        check_waits(serve_on(env, app, driver=driver), env, "max_client_conn", kind)


@pytest.mark.parametrize("driver", MYSQL)
def test_it_waits_for_each_of_mariadbs_limits(serve_on, mariadb, driver, subtests):
    (app, kind, _), env = DRIVERS[driver], mariadb.environment()
    server = serve_on(env, app, *PATIENT, driver=driver)
    for change, code in (
        ("DO 0", "1040"),
        ("SET GLOBAL max_user_connections = 3", "1203"),
        ("ALTER USER app WITH MAX_USER_CONNECTIONS 2", "1226"),
    ):
        with subtests.test(code):
            mariadb.execute(change)
            check_waits(server, env, code, kind)

    mariadb.execute("ALTER USER app WITH MAX_CONNECTIONS_PER_HOUR 1")
    server.get("/once")
    assert "1226" in server.get("/once").text


def test_it_knows_postgresqls_translations():
    originals = (
        "sorry, too many clients",
        "remaining connection slots",
        "too many connections for",
    )
    catalogues = list(Path("/usr/share/locale").glob("*/LC_MESSAGES/postgres-*.mo"))
    if not catalogues:
        pytest.skip("PostgreSQL's translations are not installed")
    for path in catalogues:
        with path.open("rb") as file:
            messages = gettext.GNUTranslations(file)._catalog
        for original, text in messages.items():
            if str(original).startswith(originals):
                assert says_full(Exception(text)), path
            elif "authentication failed" in str(original) or "database system" in str(original):
                assert not says_full(Exception(text)), path


@pytest.mark.parametrize("driver", DRIVERS)
def test_other_errors_are_as_they_are_with_it_off(serve_on, request, driver):
    database = request.getfixturevalue("mariadb" if driver in MYSQL else "postgres")
    port, password = (
        ("MYSQL_PORT", "MYSQL_PASSWORD") if driver in MYSQL else ("PGPORT", "PGPASSWORD")
    )
    for fault in ({password: "wrong"}, {port: str(free_port())}):
        env, app = database.environment() | fault, DRIVERS[driver][0]
        on, off = (
            serve_on(env, app, *PATIENT, "--max-db-connections", most, driver=driver)
            for most in ("auto", "off")
        )

        reply = on.get("/once")

        assert (reply.status_code, reply.text) == (500, off.get("/once").text)
        assert status(on)["databases"] == []


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_wait_ends_with_the_drivers_own_refusal(serve_on, request, driver):
    env = request.getfixturevalue("mariadb" if driver in MYSQL else "postgres").environment()
    app, _, error = DRIVERS[driver]
    server = serve_on(env, app, "--queue-timeout", "1s", driver=driver)

    with servers.filled(env):
        reply = server.get("/once")

    assert reply.text.startswith(error)
    assert "forebay" not in reply.text


def test_off_leaves_the_driver_untouched(serve_on, postgres):
    env = postgres.environment() | {"FOREBAY_MAX_DB_CONNECTIONS": "off"}
    server = serve_on(env, "drivers:wsgi", *PATIENT, driver="psycopg")

    with servers.filled(env):
        assert "too many clients" in server.get("/once").text
    assert server.get("/wrapped").text == "False"
    assert status(server)["databases"] == []


def test_a_blocking_driver_does_not_wait_on_the_event_loop(serve_on, postgres):
    env = postgres.environment()
    server = serve_on(env, "drivers:asgi", *PATIENT, driver="psycopg")

    with servers.filled(env):
        assert "too many clients" in server.get("/once").text


def test_a_pool_that_connects_under_a_lock_does_not_wait(serve_on, postgres):
    env = postgres.environment()
    server = serve_on(env, "drivers:wsgi", *PATIENT, driver="psycopg2")

    with servers.filled(env):
        assert "too many clients" in server.get("/pooled").text


@pytest.mark.parametrize("driver", ["psycopg", "psycopg-async"])
def test_a_null_pool_neither_waits_nor_hangs(serve_on, postgres, driver):
    env, limit = postgres.environment(), ("--max-db-connections", 1)
    server = serve_on(env, DRIVERS[driver][0], *PATIENT, *limit, driver=driver)

    with servers.filled(env):
        assert "too many clients" in server.get("/null_pooled").text

    eventually(lambda: server.get("/null_pooled").status_code == 200)


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_wait_ends_at_the_apps_own_connect_timeout(serve_on, request, driver):
    env = request.getfixturevalue("mariadb" if driver in MYSQL else "postgres").environment()
    app, _, error = DRIVERS[driver]
    server = serve_on(env, app, *PATIENT, driver=driver)

    with servers.filled(env):
        assert server.get("/hurried").text.startswith(error)


def test_a_role_at_its_limit_holds_up_no_other(serve_on, postgres):
    postgres.execute(f"CREATE ROLE app LOGIN CONNECTION LIMIT 0 PASSWORD '{postgres.password}'")
    threads = ("--workers", 1, "--threads", 8)
    server = serve_on(postgres.environment(), "drivers:wsgi", *threads, *PATIENT, driver="psycopg")
    server.get("/once")
    server.begin("/as_user?app")
    wait_for_database(server, waiting=1)

    for _ in range(4):
        assert server.get("/keep").status_code == 200

    wait_for_database(server, held=4, share=None, waiting=0)


def test_a_wait_can_be_cancelled(serve_on, postgres):
    env = postgres.environment()
    server = serve_on(env, "drivers:asgi", *PATIENT, driver="asyncpg")

    with servers.filled(env):
        assert "TimeoutError" in server.get("/impatient").text
        wait_for_database(server, held=0, waiting=0)
    assert server.get("/once").status_code == 200


def test_a_greenlet_lets_others_run_while_it_waits(serve_on, postgres):
    env = postgres.environment()
    server = serve_on(env, "green:wsgi", "--workers", 1, module="drivers", driver="psycopg")

    check_waits(server, env, "too many clients", "psycopg.Connection")
