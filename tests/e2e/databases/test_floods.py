"""Apps on a database that allows far fewer connections than there are clients."""

import pytest

from tests.e2e.databases.conftest import CONNECTIONS
from tests.e2e.databases.servers import filled
from tests.e2e.databases.watching import flood, wait_for_database
from tests.e2e.helpers.clients import ONE_THREAD
from tests.e2e.helpers.monitoring import wait_for_status

TWO_WORKERS = ("--workers", "2-2")
DJANGO = [{"max_age": 0}, {"max_age": 60}, {"pool": 6}]
POOLS = [
    ("wsgi", "sqlalchemy"),
    ("asgi", "sqlalchemy-async"),
    ("asgi", "asyncpg"),
    ("asgi", "psycopg"),
]


@pytest.mark.parametrize("replicas", [1, 3])
@pytest.mark.parametrize("keeping", DJANGO, ids=str)
def test_django_sees_no_error(serve_on, postgres, interface, keeping, replicas):
    env, workers = postgres.environment(), TWO_WORKERS * (replicas == 1)
    app = f"django_site:{interface}"
    servers = [serve_on(env, app, *workers, **keeping) for _ in range(replicas)]

    flood(servers, clients=24 // replicas, replies=96 // replicas)

    assert not any("discarding" in server.log() for server in servers)


def test_django_sees_no_error_from_mariadb(serve_on, mariadb, interface):
    flood([serve_on(mariadb.environment(), f"django_site:{interface}", max_age=60)])


@pytest.mark.parametrize("keeping", DJANGO, ids=str)
def test_a_given_share_is_not_passed(serve_on, postgres, interface, keeping):
    limit = ("--max-db-connections", 3, *TWO_WORKERS)
    server = serve_on(postgres.environment(), f"django_site:{interface}", *limit, **keeping)

    assert max(map(int, flood([server], "/count", replies=48))) <= 3


def test_django_under_asgi_keeps_no_connection_for_a_thread_that_has_ended(serve_on, postgres):
    server = serve_on(postgres.environment(), "django_site:asgi", max_age=60)

    assert server.get("/").status_code == 200

    wait_for_database(server, held=0)


@pytest.mark.parametrize(("interface", "pool"), POOLS)
def test_pools_that_add_up_to_too_many_take_turns(serve_on, postgres, interface, pool):
    limit = ("--max-db-connections", 4, *TWO_WORKERS)
    server = serve_on(postgres.environment(), f"pools:{interface}", *limit, pool=pool, size=4)

    flood([server])

    assert "Traceback" not in server.log()


@pytest.mark.parametrize(("interface", "pool"), POOLS)
def test_pools_learn_the_limit(serve_on, postgres, interface, pool):
    env = postgres.environment()

    flood([serve_on(env, f"pools:{interface}", *TWO_WORKERS, pool=pool, least=2)])


@pytest.mark.parametrize(
    ("app", "variables"),
    [
        ("django_site:wsgi", {"pool": CONNECTIONS}),
        ("pools:asgi", {"pool": "asyncpg", "size": CONNECTIONS}),
    ],
    ids=str,
)
def test_a_replica_that_was_never_refused_makes_room(serve_on, postgres, app, variables):
    env = postgres.environment()
    first = serve_on(env, app, "--workers", 1, **variables)
    assert first.get("/").status_code == 200
    wait_for_status(first, lambda it: any(each["share"] for each in it["databases"]))

    assert serve_on(env, "django_site:wsgi").get("/").status_code == 200


@pytest.mark.parametrize("driver", ["mysqlclient", "pymysql"])
def test_an_instance_notices_that_others_have_filled_the_server(serve_on, mariadb, driver):
    env = mariadb.environment()
    server = serve_on(env, "drivers:wsgi", *ONE_THREAD, driver=driver)
    for _ in range(2):
        server.get("/keep")

    with filled(env):
        wait_for_database(server, share=1, held=2)


def test_sqlalchemy_takes_turns_under_gevent(serve_on, postgres):
    limit = ("--max-db-connections", 3, *TWO_WORKERS)

    flood(
        [serve_on(postgres.environment(), "green:wsgi", *limit, module="pools", pool="sqlalchemy")]
    )


@pytest.mark.parametrize("pool", ["sqlalchemy-async", "asyncpg", "psycopg"])
def test_an_idle_pool_gives_up_a_connection_that_is_needed(serve_on, postgres, pool):
    limit = ("--max-db-connections", 1, "--workers", 1)
    server = serve_on(postgres.environment(), "pools:asgi", *limit, pool=pool, size=1)

    for path in ("/", "/direct", "/", "/direct"):
        assert server.get(path).status_code == 200


@pytest.mark.parametrize(
    ("app", "variables", "arguments"),
    [
        ("pools:asgi", {"pool": "asyncpg"}, ("--workers", 1)),
        ("pools:asgi", {"pool": "psycopg"}, ("--workers", 1)),
        ("pools:asgi", {"pool": "asyncpg"}, ("--workers", 1, "--max-db-connections", 2)),
    ],
)
def test_a_reload_gets_connections_from_the_old_workers(
    serve_on, postgres, app, variables, arguments
):
    server = serve_on(postgres.environment(), app, *arguments, **variables)
    before = server.get("/").text

    assert server.command("reload").returncode == 0

    assert server.get("/").text not in (before, "Internal Server Error")


@pytest.mark.parametrize(
    ("app", "variables"),
    [
        ("django_site", {"max_age": 60}),
        ("django_site", {"pool": 1}),
        ("pools", {"pool": "sqlalchemy"}),
    ],
    ids=str,
)
def test_an_idle_main_thread_gives_up_its_connection(serve_on, postgres, write, app, variables):
    """The import of the new code needs the only connection that the role may have."""
    postgres.execute(f"CREATE ROLE app LOGIN CONNECTION LIMIT 1 PASSWORD '{postgres.password}'")
    write("app.py", f"import psycopg\npsycopg.connect().close()\nfrom {app} import wsgi")
    env = postgres.environment() | {"PGUSER": "app"}
    server = serve_on(env, "app:wsgi", *ONE_THREAD, **variables)
    assert server.get("/").status_code == 200
    wait_for_database(server, held=1)

    assert server.command("reload").returncode == 0

    assert server.get("/").status_code == 200
