"""Which connections are counted, and who gets the next one."""

import os
import signal

import pytest

from bench.launcher import free_port
from tests.e2e.databases import servers
from tests.e2e.databases.conftest import CONNECTIONS
from tests.e2e.databases.watching import flood, wait_for_database
from tests.e2e.helpers.clients import ONE_THREAD, read_reply
from tests.e2e.helpers.monitoring import wait_for_metrics, wait_for_status

THREADS = ("--workers", 1, "--threads", 8)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "mysqlclient", "pymysql"])
def test_connections_that_are_closed_dropped_or_broken_are_uncounted(serve_on, request, driver):
    is_mysql = "mysql" in driver
    database = request.getfixturevalue("mariadb" if is_mysql else "postgres")
    server = serve_on(database.environment(), "drivers:wsgi", *ONE_THREAD, driver=driver)
    for ending in ("/close", "/drop", "/use"):
        server.get("/keep")
        wait_for_database(server, held=1)
        if ending == "/use" and is_mysql:
            database.execute("KILL USER app")
        elif ending == "/use":
            database.restart(8)

        server.get(ending)

        wait_for_database(server, held=0)


def test_only_its_own_end_uncounts_a_workers_connections(serve_on, postgres):
    server = serve_on(postgres.environment(), "drivers:wsgi", *ONE_THREAD, driver="psycopg")
    for path in ("/keep", "/keep", "/keep", "/fork", "/keep"):
        assert server.get(path).status_code == 200
    wait_for_database(server, held=4)

    os.kill(*server.pids("forebay-worker"), signal.SIGKILL)

    wait_for_database(server, held=0)


def test_the_counts_outlast_the_front(serve_on, postgres):
    server = serve_on(postgres.environment(), "drivers:wsgi", *ONE_THREAD, driver="psycopg")
    os.kill(*server.pids("forebay-front"), signal.SIGKILL)
    server.wait_for_log("restarted it")

    server.get("/keep")

    wait_for_database(server, held=1)


def test_a_wait_for_the_share_ends_with_the_drivers_type_of_error(serve_on, postgres):
    limits = ("--max-db-connections", 1, "--queue-timeout", "1s")
    server = serve_on(postgres.environment(), "drivers:wsgi", *THREADS, *limits, driver="psycopg")
    holder = server.begin("/twice?go")
    wait_for_database(server, held=1)

    reply = server.get("/once")

    assert reply.text.startswith("psycopg.OperationalError: too many connections: forebay")
    (server.directory / "go").touch()
    assert read_reply(holder)[0] == 200


def test_a_second_connection_goes_first_and_the_rest_in_order(serve_on, postgres):
    limit = ("--max-db-connections", 1)
    server = serve_on(postgres.environment(), "drivers:wsgi", *THREADS, *limit, driver="psycopg")
    clients = [server.begin("/twice?go")]
    wait_for_database(server, held=1)
    for waiting in range(1, 4):
        clients.append(server.begin("/clock"))
        wait_for_database(server, waiting=waiting)

    (server.directory / "go").touch()

    times = [float(read_reply(client)[1]) for client in clients]
    assert times == sorted(times)


def test_requests_that_need_two_connections_do_not_deadlock(serve_on, postgres):
    limit = ("--max-db-connections", 3)
    server = serve_on(postgres.environment(), "drivers:wsgi", *limit, "-w2-2", driver="psycopg")

    flood([server], "/twice")


def test_one_fails_when_the_server_is_full_of_those_that_need_another(serve_on, postgres):
    postgres.execute(f"CREATE ROLE app LOGIN CONNECTION LIMIT 3 PASSWORD '{postgres.password}'")
    env = postgres.environment() | {"PGUSER": "app"}
    server = serve_on(env, "drivers:wsgi", *THREADS, "--queue-timeout", "10m", driver="psycopg")
    clients = [server.begin("/twice?go") for _ in range(3)]
    count = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'app'"
    wait_for_status(server, lambda _: postgres.execute(count) == "3")

    (server.directory / "go").touch()

    assert 200 in [read_reply(client)[0] for client in clients]


def test_status_and_metrics_say_who_waits(serve_on, postgres):
    limit, name = ("--max-db-connections", 1), f"bench@127.0.0.1:{postgres.port}/postgres"
    server = serve_on(postgres.environment(), "drivers:wsgi", *THREADS, *limit, driver="psycopg")
    server.get("/once")
    server.begin("/twice?go")
    wait_for_database(server, held=1)
    server.begin("/clock")
    wait_for_database(server, name=name, held=1, share=1, waiting=1)

    for _ in range(4):
        server.begin("/once")

    found = wait_for_status(server, lambda it: it["queued_for_database"])
    assert list(found["queued_for_database"]) == ["GET /once"]
    label = f'{{database="{name}"}}'
    wait_for_metrics(server, {f"database_connections{label}": 1, f"database_share{label}": 1})
    text = server.command("status").stdout
    assert name in text
    assert "queued for a connection" in text
    assert postgres.password not in text + server.log()


def test_a_password_in_a_url_is_never_in_a_name(serve, write, postgres):
    # Each is split inside its password, of which a part is taken for a port or a host.
    port = free_port()
    urls = [f"postgresql://127.0.0.1:{port}#zz@db", f"postgresql://u:ab@127.0.0.1:{port}/gh@db/x"]
    write(
        "app.py",
        f"""
        import asyncio, contextlib, asyncpg, psycopg
        for url in {urls!r}:
            with contextlib.suppress(Exception):
                psycopg.connect(url, host="127.0.0.1")
            with contextlib.suppress(Exception):
                asyncio.run(asyncpg.connect(url))
        psycopg.connect().close()
        def app(environ, start_response): ...
        """,
    )
    server = serve("app:app", "--admin", "127.0.0.1:0", env=postgres.environment())

    found = wait_for_status(server, lambda it: it["databases"])["databases"]

    assert [it["name"] for it in found] == [f"bench@127.0.0.1:{postgres.port}/postgres"]


def test_requests_that_wait_for_a_job_that_connects_do_not_stall(serve_on, postgres):
    limits = ("--max-db-connections", 2, "--queue-timeout", "10m")
    server = serve_on(postgres.environment(), "drivers:wsgi", *THREADS, *limits, driver="psycopg")

    flood([server], "/with_a_job", clients=8, replies=32)


def test_a_route_is_not_held_for_a_database_that_it_does_not_use(serve_on, postgres):
    postgres.execute(f"CREATE ROLE app LOGIN PASSWORD '{postgres.password}'")
    limits = ("--max-db-connections", 1, "--queue-timeout", "10m")
    server = serve_on(postgres.environment(), "drivers:wsgi", *THREADS, *limits, driver="psycopg")
    for path in ("/as_user?app", "/once"):
        server.get(path)
    server.begin("/twice?go")
    wait_for_database(server, held=1)
    for _ in range(4):
        server.begin("/once")
    wait_for_status(server, lambda it: it["queued_for_database"])

    assert server.get("/as_user?app").status_code == 200


def test_idle_connections_make_room_for_another_database_of_the_server(serve_on, postgres):
    env, options = postgres.environment(), ("--workers", 1, "--max-db-connections", 99)
    server = serve_on(env, "pools:asgi", *options, pool="asyncpg", size=CONNECTIONS)

    assert server.get("/direct?database=template1").status_code == 200


def test_start_up_waits_for_a_full_database(launch, write, postgres):
    env = postgres.environment()
    write("app.py", "import psycopg\npsycopg.connect().close()\ndef app(environ, respond): ...")
    with servers.filled(env):
        server = launch("app:app", "--bind", "127.0.0.1:0", "--admin", "127.0.0.1:0", env=env)
        wait_for_database(server, waiting=1)

    server.wait_until_ready()
