import json
import os

import pytest

from forebay._native import cpu_budget


def prepared(workspace, expression, options, **variables):
    """Evaluate the expression in a process that has been prepared for an app."""
    code = f"""
        import json, os, sys, time
        from forebay._app import prepare_process
        from forebay._settings.resolve import resolve_settings
        from forebay._settings.sources import read_keywords
        prepare_process(resolve_settings(read_keywords({{"app": "main", **{options!r}}})))
        print(json.dumps({expression}))
    """
    return json.loads(workspace.output_of(code, **variables))


def test_import_path_is_pinned_to_the_current_release(workspace):
    release = workspace.write("release-1/main.py").parent
    os.symlink("release-1", "current")

    paths = prepared(
        workspace, "[os.getcwd(), *sys.path[:2]]", {"chdir": "current", "pythonpath": "src"}
    )

    assert paths == [str(release), str(release), f"{release}/src"]


def test_environment(workspace):
    seen = prepared(
        workspace,
        "[os.getenv('MODE'), os.getenv('LISTEN_FDS'), os.getenv('LISTEN_ADDRESS'), time.timezone]",
        {"env": {"MODE": "new", "TZ": "EST5"}},
        MODE="old",
        LISTEN_FDS="1",
        LISTEN_ADDRESS="kept",
    )

    assert seen == ["new", None, "kept", 5 * 3600]


def test_variable_that_the_locale_cannot_hold(workspace):
    workspace.write(".env", "CITY=Zürich")

    seen = prepared(
        workspace, "os.environb[b'CITY'].decode()", {"env_file": ".env"}, LC_ALL="C", PYTHONUTF8="0"
    )

    assert seen == "Zürich"


@pytest.mark.parametrize(
    ("options", "variables", "expected"),
    [
        ({}, {}, ["1", "1"]),
        ({"workers": 1}, {}, [str(max(1, int(cpu_budget())))] * 2),
        ({"workers": 1, "cpu_limit": 1.5}, {}, ["1", "1"]),
        ({"workers": "1-1024"}, {}, ["1", "1"]),
        ({"workers": 1024}, {}, ["1", "1"]),
        ({}, {"OPENBLAS_NUM_THREADS": "7"}, ["1", "7"]),
        ({"env": {"OMP_NUM_THREADS": 7}}, {}, ["7", None]),
    ],
)
def test_native_pools(workspace, options, variables, expected):
    expression = "[os.getenv('OMP_NUM_THREADS'), os.getenv('OPENBLAS_NUM_THREADS')]"

    assert prepared(workspace, expression, options, **variables) == expected


def test_reseeding_changes_numpy_only_if_it_is_imported(workspace):
    printed = workspace.output_of(
        """
        import sys
        from forebay._app import reseed_after_fork
        reseed_after_fork()
        print("numpy" in sys.modules)
        from numpy import random
        random.seed(1)
        seeded = random.bytes(16)
        random.seed(1)
        reseed_after_fork()
        print(random.bytes(16) == seeded)
        """
    )

    assert printed.split() == ["False", "False"]
