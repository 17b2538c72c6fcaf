"""Every option. Flags, help, variables, file keys, keywords and the reference come from here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from forebay._settings import values
from forebay._settings.address import parse_address, parse_host, parse_port
from forebay._settings.app_spec import check_app
from forebay._settings.model import AUTOMATIC_THREADS, AUTOMATIC_THREADS_IN_ALL

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
# Cloud Run kills the container 10 seconds after SIGTERM.
CLOUD_RUN_GRACEFUL_TIMEOUT = "8s"


class Option(NamedTuple):
    name: str
    metavar: str | None  # None for a switch.
    parse: Callable[[object], Any]
    summary: str  # For `--help`.
    detail: str = ""  # What the reference adds to the summary.
    default: str | None = None  # Parsed like any other value.
    unset: str = ""  # What happens in place of a default.
    short: str | None = None
    negatable: bool = False
    separator: str | None = None  # A pattern between the values of a repeatable option.

    @property
    def repeatable(self) -> bool:
        return self.separator is not None

    @property
    def flag(self) -> str:
        return f"--{self.name}"

    @property
    def negative_flag(self) -> str:
        return f"--no-{self.name}"

    @property
    def flags(self) -> list[str]:
        short = [self.short] if self.short else []
        return [*short, self.flag, *([self.negative_flag] if self.negatable else [])]

    @property
    def synopsis(self) -> str:
        return f"{', '.join(self.flags)} {self.metavar or ''}".rstrip()

    @property
    def keyword(self) -> str:
        return self.name.replace("-", "_")

    @property
    def variable(self) -> str:
        return f"FOREBAY_{self.keyword.upper()}"


APP = Option("app", "APP", check_app, "the app to serve")

GROUPS: dict[str, tuple[Option, ...]] = {
    "Listening": (
        Option(
            "bind",
            "ADDRESS",
            parse_address,
            "HOST:PORT, :PORT, unix:PATH or fd://N",
            "See [Addresses](#addresses).",
            unset=f"{DEFAULT_HOST}:{DEFAULT_PORT}",
            short="-b",
            separator=",",
        ),
        Option("host", "HOST", parse_host, "the host, in place of --bind", unset=DEFAULT_HOST),
        Option(
            "port",
            "PORT",
            parse_port,
            "the port, in place of --bind",
            "0 picks a free port.",
            unset=f"$PORT, or {DEFAULT_PORT}",
        ),
    ),
    "App": (
        Option(
            "interface", "NAME", values.one_of("wsgi", "asgi"), "wsgi or asgi", unset="detected"
        ),
        Option(
            "factory",
            None,
            values.boolean,
            "call APP to get the app",
            "A callable that needs no arguments is taken for a factory without this option.",
            default="false",
        ),
        Option(
            "loop",
            "NAME",
            values.one_of("auto", "asyncio", "uvloop"),
            "ASGI event loop: auto, asyncio or uvloop",
            "`auto` is uvloop if it is installed.",
            default="auto",
        ),
        Option(
            "chdir",
            "DIR",
            values.path,
            "the app's working directory",
            "It comes first on the import path.",
        ),
        Option("pythonpath", "DIR", values.path, "also import from here", separator=","),
        Option(
            "env",
            "NAME=VALUE",
            values.assignment,
            "set a variable for the app",
            "It overrides the environment. In a file, use a table or a list.",
            short="-e",
            separator=r",(?=\s*[A-Za-z_]\w*=)",
        ),
        Option(
            "env-file",
            "FILE",
            values.path,
            "read the app's variables from a .env file",
            "The format is python-dotenv's, in UTF-8. `--env` and the environment override it.",
        ),
    ),
    "Workers": (
        Option(
            "workers",
            "COUNT",
            values.count,
            "worker processes",
            "`auto` starts with one and adds more within the CPU and memory limits. "
            "As in gunicorn, an exact number means one WSGI thread each unless `--threads` is "
            "given. Without this option, `$WEB_CONCURRENCY` is a ceiling, and an app that imports "
            "python-engineio stays at one.",
            unset="auto",
            short="-w",
        ),
        Option(
            "threads",
            "COUNT",
            values.count,
            "WSGI threads per worker",
            f"`auto` is up to {AUTOMATIC_THREADS} in a worker, and {AUTOMATIC_THREADS_IN_ALL} in "
            "all or `--max-concurrency` if that is more. "
            "`1` guarantees one request at a time in each worker, on its main thread.",
            unset="auto; 1 with --workers N",
        ),
        Option(
            "max-concurrency",
            "N",
            values.whole_number(1, 1_000_000),
            "most requests inside the app at once",
            "A hard cap over all workers. Other requests wait in the queue.",
            unset="automatic",
        ),
        Option(
            "cpu-limit",
            "CORES",
            values.cores,
            "cores to size for, such as 1.5 or 500m",
            "It covers all of the server's processes, and replaces the affinity and the quota.",
            unset="detected",
        ),
        Option(
            "memory-limit",
            "SIZE",
            values.size,
            "memory to size for",
            "It covers all of the server's processes. A lower cgroup limit or a smaller machine "
            "wins. If the app does not fit in it once loaded, forebay does not start.",
            unset="detected",
        ),
        Option(
            "preload",
            None,
            values.boolean,
            "import once and fork, or in each worker",
            "Left unset, forebay forks unless the import leaves a thread, a child process, "
            "a connected socket, a pipe, an event descriptor or an open SQLite file, or memory "
            "has no room for a spare copy of the app.",
            unset="detected",
            negatable=True,
        ),
    ),
    "Timeouts": (
        Option(
            "queue-timeout",
            "TIME",
            values.positive_duration,
            "longest wait for a worker, then 503",
            default="30s",
        ),
        Option(
            "graceful-timeout",
            "TIME",
            values.duration,
            "time for requests to finish at a stop",
            f"May be 0. The default is {CLOUD_RUN_GRACEFUL_TIMEOUT} on Cloud Run (`K_SERVICE`).",
            default="25s",
        ),
        Option(
            "keep-alive",
            "TIME",
            values.duration,
            "idle time between requests; 0 is off",
            "The default outlasts the idle limit of every common load balancer.",
            default="620s",
        ),
        Option(
            "header-timeout",
            "TIME",
            values.positive_duration,
            "time to send a whole request head",
            default="30s",
        ),
        Option(
            "io-timeout",
            "TIME",
            values.positive_duration,
            "time a client may stall a body or reply",
            default="60s",
        ),
    ),
    "Requests": (
        Option(
            "max-header-size",
            "SIZE",
            values.header_size,
            "largest request head, then 431 or 414",
            "From 1K to 1M.",
            default="64K",
        ),
        Option(
            "max-body-size", "SIZE", values.size, "largest request body, then 413", default="1G"
        ),
        Option(
            "max-spool-size",
            "SIZE",
            values.size,
            "space for all buffered bodies and replies",
            default="4G",
        ),
        Option(
            "underscore-headers",
            "NAME",
            values.underscore_header,
            "pass this header with a _ to WSGI",
            "Others are dropped, because WSGI gives `X_User` and `X-User` the same key.",
            separator=",",
        ),
    ),
    "General": (
        Option(
            "log-level",
            "LEVEL",
            values.one_of("debug", "info", "warning", "error"),
            "debug, info, warning or error",
            default="info",
        ),
        Option(
            "config",
            "FILE",
            values.path,
            "the settings file",
            "Not a key in the file itself.",
            unset="forebay.toml or pyproject.toml",
            short="-c",
        ),
    ),
}

FLAG_OPTIONS = tuple(option for group in GROUPS.values() for option in group)
OPTIONS = {option.name: option for option in (APP, *FLAG_OPTIONS)}
