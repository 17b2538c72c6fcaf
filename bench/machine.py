"""Check, prepare and describe the machine that a run is on."""

import hashlib
import os
import platform
import re
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import forebay

from . import postgres
from .errors import BenchError

APACHE_MODULES = "/usr/lib/apache2/modules"
_DISTRIBUTIONS = (
    "granian bjoern gunicorn uvicorn uwsgi uvloop httptools gevent flask django fastapi psycopg"
    " wagtail sqlalchemy asyncpg"
)
_PY39 = f"{sys.prefix}/py39/bin/"
_SPARE_DESCRIPTORS = 256


@dataclass(frozen=True)
class Cores:
    server: int
    load: int


def check_installed(needs: Iterable[str], found: Mapping[str, str]) -> None:
    if not shutil.which("taskset"):
        raise BenchError("taskset is not installed; install util-linux")
    if missing := [name for name in dict.fromkeys(needs) if name not in found]:
        raise BenchError(
            f"not installed: {', '.join(missing)}; use `make bench`, or choose other --servers"
            " or --sections"
        )


def find_program(name: str) -> str:
    # A user's PATH often lacks the directory where Debian keeps its servers.
    return shutil.which(name) or f"/usr/sbin/{name}"


def claim_cores() -> Cores:
    """Choose two cores, and move this process, and so wrk, off the server's."""
    available = sorted(os.sched_getaffinity(0))
    if len(available) < 2:
        raise BenchError("the benchmark needs two cores: one for the server and one for the load")
    cores = Cores(server=available[0], load=available[1])
    os.sched_setaffinity(0, {cores.load})
    return cores


@contextmanager
def running_on(cores: Iterable[int]) -> Iterator[None]:
    """Move this thread, and so whatever it starts, to these cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def allow_connections(count: int) -> None:
    """Raise the descriptor limit, which the servers and the load inherit."""
    needed = count + _SPARE_DESCRIPTORS
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < needed:
        raise BenchError(
            f"{count:,} connections need {needed:,} descriptors, but `ulimit -Hn` is {hard:,}"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def describe() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cpu = model[1] if model else platform.machine()
    return f"{cpu}, {os.cpu_count()} cores, Linux {platform.release()}"


def versions() -> dict[str, str]:
    """Of everything that is installed, so that they do not depend on what a run selects."""
    found = {"forebay": _forebay_build(), "CPython": platform.python_version()}
    for name in _DISTRIBUTIONS.split():
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    meinheld = "from importlib.metadata import version; print(version('meinheld'))"
    commands = {
        "CPython for Meinheld": [_PY39 + "python", "-V"],
        "gunicorn for Meinheld": [_PY39 + "gunicorn", "--version"],
        "Meinheld": [_PY39 + "python", "-c", meinheld],
        "CPython with free threads": [f"{sys.prefix}/free/bin/python", "-V"],
        "Apache": [find_program("apache2"), "-v"],
        "mod_wsgi": ["dpkg-query", "-Wf", "${Version}", "libapache2-mod-wsgi-py3"],
        "nginx": [find_program("nginx"), "-v"],
        "PostgreSQL": [f"{postgres.find_programs()}/postgres", "--version"],
        "Prometheus": ["prometheus", "--version"],
        "openssl": ["openssl", "version"],
        **{name: [name, "--version"] for name in ("wrk", "h2load", "curl")},
    }
    for name, command in commands.items():
        with suppress(OSError):
            # Some print it to stderr, and wrk exits 1.
            said = subprocess.run(command, capture_output=True, text=True)
            version = re.search(r"\d+(\.\d+)+", said.stdout + said.stderr)
            if version and (said.returncode == 0 or name == "wrk"):
                found[name] = version[0]
    return found


def _forebay_build() -> str:
    """With a digest of its code, which changes far more often than its version."""
    digest = hashlib.sha256()
    for path in sorted(Path(forebay.__file__).parent.rglob("*")):
        if path.suffix in (".py", ".so"):
            digest.update(path.read_bytes())
    return f"{forebay.__version__} (build {digest.hexdigest()[:8]})"
