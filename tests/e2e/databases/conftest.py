import shutil
from pathlib import Path

import pytest

from tests.e2e.databases import servers
from tests.e2e.helpers.monitoring import ADMIN

APPS = Path(__file__).parent / "apps"
CONNECTIONS = 8


@pytest.fixture
def postgres(start_postgres):
    with start_postgres(max_connections=CONNECTIONS) as started:
        yield started


@pytest.fixture
def mariadb(program):
    # Its least, with messages that are not the ones that anybody would look for.
    options = ("--max-connections=10", "--max-user-connections=100", "--lc-messages=de_DE")
    with servers.mariadb(program, *options) as started:
        yield started


@pytest.fixture
def serve_on(serve, tmp_path):
    """Serve one of `apps`. Keywords become its variables."""
    shutil.copytree(APPS, tmp_path, dirs_exist_ok=True)

    def start(env, app, *arguments, **variables):
        variables = {name.upper(): str(value) for name, value in variables.items()}
        return serve(app, *ADMIN, *arguments, env=env | variables)

    return start
