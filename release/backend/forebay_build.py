"""maturin's build backend, behind checks that say in one sentence why a build cannot work.

Python 3.6 must be able to run this as far as its refusal.
"""

import os
import platform
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

MATURIN = "maturin>=1.16,<2"
# The audit reads bytecode, which changes with each version. See `requires-python` too.
OLDEST, NEWEST = (3, 10), (3, 15)
OLDEST_FREE_THREADED = (3, 14)

GET_RUST = "get it from https://rustup.rs, or install one of forebay's wheels, which need no Rust"


def _dotted(version: "tuple[int, ...]") -> str:
    return ".".join(map(str, version))


def _platform_fault() -> "str | None":
    if sys.platform in ("linux", "darwin"):
        return None
    advice = ": use WSL or a Linux container" if sys.platform in ("win32", "cygwin") else ""
    return f"forebay runs on Linux and macOS, and this is {platform.system()}{advice}."


def _python_fault() -> "str | None":
    name, version = platform.python_implementation(), sys.version_info[:2]
    if name != "CPython" or not OLDEST <= version <= NEWEST:
        supported = f"CPython {_dotted(OLDEST)} to {_dotted(NEWEST)}"
        return f"forebay needs {supported}, and this is {name} {_dotted(version)}."
    if sysconfig.get_config_var("Py_GIL_DISABLED") and version < OLDEST_FREE_THREADED:
        return (
            f"forebay needs {_dotted(OLDEST_FREE_THREADED)} or later of free-threaded Python, "
            f"and this is {_dotted(version)}: use a later one, or the build with the GIL."
        )
    return None


def _version_of(*command: str) -> "tuple[int, ...] | None":
    """None unless it runs: rustup and macOS put stubs on PATH for tools that they lack."""
    try:
        said = subprocess.check_output([*command, "--version"], stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None
    return _first_version(said.decode(errors="replace"))


def _first_version(text: str) -> "tuple[int, ...]":
    found = re.search(r"(\d+)\.(\d+)", text)
    return tuple(map(int, found.groups())) if found else ()


def _rust_fault() -> "str | None":
    manifest = Path("Cargo.toml").read_text(encoding="utf-8")
    needed = _first_version(manifest.partition("\nrust-version")[2])
    needs = f"Building forebay needs Rust {_dotted(needed)} or later"
    found = _version_of(os.environ.get("RUSTC", "rustc"))
    if found is None or _version_of("cargo") is None:
        return f"{needs}, and there is no working cargo and rustc on PATH: {GET_RUST}."
    if found < needed:
        return f"{needs}, and this is {_dotted(found)}: run `rustup update`, {GET_RUST}."
    return None


def _c_compiler_fault() -> "str | None":
    compiler = os.environ.get("CC", "").strip() or "cc"
    if _version_of(*shlex.split(compiler)) is not None:
        return None
    if sys.platform == "darwin":
        remedy = "run `xcode-select --install`"
    else:
        remedy = "install one, as with `apt install build-essential` or `apk add build-base`"
    return f"Building forebay needs a C compiler, and `{compiler}` does not run: {remedy}."


def _check() -> None:
    fault = _platform_fault() or _python_fault() or _rust_fault() or _c_compiler_fault()
    if fault:
        sys.exit(fault)


def _requirements(config_settings: Any = None) -> "list[str]":
    """Not in pyproject.toml, or pip would try to compile maturin for a platform that is refused."""
    _check()
    return [MATURIN]


def _from_maturin(hook: str) -> Any:
    def run(*arguments: Any, **options: Any) -> Any:
        _check()
        import maturin

        os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
        return getattr(maturin, hook)(*arguments, **options)

    return run


get_requires_for_build_wheel = _requirements
get_requires_for_build_editable = _requirements
get_requires_for_build_sdist = _requirements
prepare_metadata_for_build_wheel = _from_maturin("prepare_metadata_for_build_wheel")
prepare_metadata_for_build_editable = _from_maturin("prepare_metadata_for_build_editable")
build_wheel = _from_maturin("build_wheel")
build_editable = _from_maturin("build_editable")
build_sdist = _from_maturin("build_sdist")
