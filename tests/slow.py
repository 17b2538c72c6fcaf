"""Which tests `make test` leaves to `make test-all`, besides those that are marked `slow`."""

_SUITES = (
    # They need other programs, or minutes of load.
    "audit/test_stateful_apps.py",
    "audit/test_stateless_apps.py",
    "cache_suite/",
    "capacity/test_command.py",
    "deploy/",
    "e2e/databases/",
    "e2e/gevent/test_gevent_forks.py",
    "e2e/processes/test_page.py",
    "test_automatic_https.py",
    "test_chaos.py",
    "test_frameworks.py",
    "test_packaging.py",
    "test_parking_example.py",
    "test_real_clients.py",
    "test_status_page.py",
    "test_third_party_apps.py",
    # Other servers.
    "migration/test_gunicorn_files.py::test_sample_",
    "migration/test_gunicorn_serving.py",
    "migration/test_uwsgi_serving.py",
    "test_behind_nginx.py",
    # Real timeouts and real load. The front's own tests have the same rules in paused time.
    "e2e/gevent/test_gevent_lifecycle.py",
    "e2e/observe/test_slow_requests.py",
    "e2e/reloads/test_reload_memory.py",
    "e2e/reloads/test_wrappers.py",
    "e2e/sizing/test_downstream.py",
    "e2e/workers/test_background_work.py",
    "e2e/workers/test_timeouts.py",
)
# Elsewhere, a test that runs under both interfaces is there to test something else.
_ABOUT_THE_INTERFACE = "e2e/gateway/"


def is_slow(item):
    path = item.nodeid.removeprefix("tests/")
    interface = item.callspec.params.get("interface") if hasattr(item, "callspec") else None
    is_a_second_run = interface == "asgi" and path.startswith("e2e/")
    return (
        path.startswith(_SUITES)
        or (is_a_second_run and not path.startswith(_ABOUT_THE_INTERFACE))
        or "start_postgres" in item.fixturenames
    )
