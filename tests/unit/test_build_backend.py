"""What a source build says where it cannot work."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomlkit
from packaging.specifiers import SpecifierSet

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomlkit.parse((CHECKOUT / "pyproject.toml").read_text())["project"]
WORKING = {"cargo": "echo cargo 1.88.0", "rustc": "echo rustc 1.88.0", "cc": "echo cc 12.2"}
SCRIPT = """
import platform, sys, sysconfig
sys.path.insert(0, "release/backend")
import forebay_build
sysconfig.get_config_var = {{}}.get
{pretence}
print(*forebay_build.{hook}())
"""
FREE_THREADED = "sysconfig.get_config_var = {'Py_GIL_DISABLED': 1}.get"


@pytest.fixture
def ask(tmp_path):
    """Call the backend with only `programs` on PATH, after running `pretence`."""

    def call(pretence="", hook="get_requires_for_build_wheel", env=(), **programs):
        for name, script in (WORKING | programs).items():
            if script:
                (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
                (tmp_path / name).chmod(0o755)
        return subprocess.run(
            [sys.executable, "-c", SCRIPT.format(pretence=pretence, hook=hook)],
            cwd=CHECKOUT,
            env={"PATH": str(tmp_path), **dict(env)},
            capture_output=True,
            text=True,
        )

    return call


def refusal(result):
    assert result.returncode == 1
    (sentence,) = result.stderr.splitlines()
    return sentence


@pytest.mark.parametrize(
    ("pretence", "expected"),
    [
        ("sys.version_info = (3, 9, 20)", "needs CPython 3.10 to 3.15, and this is CPython 3.9."),
        ("sys.version_info = (3, 16, 0)", "needs CPython 3.10 to 3.15, and this is CPython 3.16."),
        ("platform.python_implementation = lambda: 'PyPy'", "and this is PyPy 3."),
        (f"sys.version_info = (3, 13, 5); {FREE_THREADED}", "3.14 or later of free-threaded"),
        ("sys.platform = 'win32'; platform.system = lambda: 'Windows'", "is Windows: use WSL"),
        ("sys.platform = 'freebsd14'; platform.system = lambda: 'FreeBSD'", "this is FreeBSD."),
    ],
)
def test_an_unsupported_python_or_platform_is_named_before_any_missing_tool(
    ask, pretence, expected
):
    assert expected in refusal(ask(pretence, cargo=None, cc=None))


@pytest.mark.parametrize(
    ("programs", "expected"),
    [
        ({"cargo": None, "rustc": None}, "needs Rust 1.88 or later.*https://rustup.rs"),
        ({"cargo": None}, "https://rustup.rs"),
        ({"rustc": "echo 'no default toolchain' >&2; exit 1"}, "no working cargo and rustc"),
        ({"rustc": "echo rustc 1.63.0"}, "this is 1.63: run `rustup update`"),
        ({"cc": None}, "needs a C compiler, and `cc` does not run: .*install"),
        ({"env": {"CC": "clang-99 -O1"}}, "`clang-99 -O1` does not run"),
    ],
)
def test_a_missing_tool_comes_with_how_to_get_it(ask, programs, expected):
    assert re.search(expected, refusal(ask(**programs)))


@pytest.mark.parametrize(
    "hook", ["prepare_metadata_for_build_wheel", "build_wheel", "build_editable"]
)
def test_a_build_without_isolation_is_checked_too(ask, hook):
    assert "https://rustup.rs" in refusal(ask(hook=hook, cargo=None))


@pytest.mark.parametrize("pretence", ["", f"sys.version_info = (3, 14, 0); {FREE_THREADED}"])
def test_a_build_that_can_work_asks_for_maturin(ask, pretence):
    assert ask(pretence, rustc="echo rustc 1.100.0-nightly").stdout.startswith("maturin>=")


@pytest.mark.parametrize("minor", range(9, 18))
def test_the_metadata_names_the_pythons_that_the_backend_takes(ask, minor):
    is_taken = ask(f"sys.version_info = (3, {minor}, 0)").returncode == 0

    assert is_taken == (f"3.{minor}" in SpecifierSet(PROJECT["requires-python"]))
    assert is_taken == (f"Programming Language :: Python :: 3.{minor}" in PROJECT["classifiers"])
