"""Every option. Flags, help, variables, file keys, keywords and the reference come from here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from forebay._settings import edge, hosts, statsd, values, warm_up
from forebay._settings.access_format import check_access_format
from forebay._settings.address import parse_admin, parse_bind, parse_host, parse_port
from forebay._settings.app_spec import check_app
from forebay._settings.model import AUTOMATIC_THREADS, AUTOMATIC_THREADS_IN_ALL

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
LETS_ENCRYPT = "https://acme-v02.api.letsencrypt.org/directory"
# Cloud Run kills the container 10 seconds after SIGTERM.
CLOUD_RUN_GRACEFUL_TIMEOUT = "8s"
# Kubernetes goes on sending traffic for a moment after SIGTERM.
KUBERNETES_DRAIN_DELAY = "5s"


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


def _switch(
    name: str, summary: str, detail: str = "", unset: str = "", negatable: bool = False
) -> Option:
    """It is off by default, unless `unset` says what happens instead."""
    default = None if unset else "false"
    return Option(name, None, values.boolean, summary, detail, default, unset, negatable=negatable)


_RECYCLING = "0 is off. Workers are replaced one at a time, and the new one starts first."

APP = Option("app", "APP", check_app, "the app to serve")

GROUPS: dict[str, tuple[Option, ...]] = {
    "Listening": (
        Option(
            "bind",
            "ADDRESS",
            parse_bind,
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
        Option(
            "protocol",
            "NAME",
            values.one_of("http", "uwsgi"),
            "http, or uwsgi for nginx's uwsgi_pass",
            "It applies to every address that has no prefix. See [uwsgi_pass](edge.md#uwsgi_pass).",
            default="http",
        ),
        Option(
            "socket-mode",
            "MODE",
            values.file_mode,
            "permissions of the Unix sockets in --bind",
            unset="666",
        ),
        Option(
            "socket-owner",
            "OWNER",
            values.owner,
            "their USER, USER:GROUP or :GROUP",
            "With `--socket-mode`, the default is `--user` and `--group`.",
            unset="who starts forebay",
        ),
    ),
    "TLS": (
        Option(
            "domain",
            "NAME",
            hosts.domain,
            "get and renew a certificate for this name",
            "Unless an address is given, it listens on 443 and 80. Giving it accepts the "
            "authority's terms. See [Automatic HTTPS](edge.md#automatic-https).",
            separator=",",
        ),
        Option("acme-email", "EMAIL", hosts.email, "your address, for the authority"),
        Option(
            "acme-directory",
            "URL",
            hosts.acme_directory,
            "the authority's ACME directory",
            unset="Let's Encrypt",
        ),
        Option(
            "acme-ca",
            "FILE",
            values.path,
            "a PEM root to trust for the authority",
            unset="the system's",
        ),
        Option(
            "state-dir",
            "DIR",
            values.path,
            "where accounts and certificates are kept",
            "The default is `$STATE_DIRECTORY`, which systemd sets, or else `forebay` in "
            "`$XDG_STATE_HOME` or `~/.local/state`. Only `--domain` uses it.",
            unset="systemd's, else XDG's",
        ),
        Option(
            "certfile",
            "FILE",
            values.path,
            "serve HTTPS with this PEM certificate chain",
            "It applies to every address that does not begin with `http://`. A renewed one is "
            "picked up by itself. See [TLS](edge.md#tls-and-http2).",
        ),
        Option("keyfile", "FILE", values.path, "its private key", unset="in --certfile"),
        Option(
            "client-ca",
            "FILE",
            values.path,
            "demand a client certificate signed by it",
            "It is PEM, and may hold several. See "
            "[Client certificates](edge.md#client-certificates).",
        ),
        _switch("client-cert-optional", "also let in clients that show none"),
        _switch(
            "redirect-to-https",
            "redirect plain HTTP requests to HTTPS",
            unset="on with --domain",
            negatable=True,
        ),
    ),
    "Behind a proxy": (
        Option(
            "forwarded-allow-ips",
            "NETWORK",
            edge.proxies,
            "believe this proxy's forwarding",
            "An address, a network, `nearest` for whoever connects, `*` or `none`. Unix sockets "
            "are always believed. See [Behind a proxy](edge.md#behind-a-proxy).",
            unset="loopback",
            separator=",",
        ),
        Option(
            "scheme-headers",
            "NAME=VALUE",
            edge.scheme_header,
            "how those proxies say HTTPS",
            "The first that a request has decides. The usual ones are "
            f"`{'`, `'.join(edge.SCHEME_HEADERS)}`, and `none` is none.",
            unset="the usual ones",
            separator=",",
        ),
        _switch(
            "script-name-header",
            "take their SCRIPT_NAME header as --root-path",
            "For WSGI apps.",
            negatable=True,
        ),
        _switch("proxy-protocol", "expect a PROXY header from those proxies", "Version 1 or 2."),
        Option(
            "root-path",
            "PATH",
            edge.url_path,
            "the URL prefix that the app is served under",
            "Requests may come with it or without.",
        ),
    ),
    "Files, compression and the cache": (
        Option(
            "static",
            "URL=DIR",
            edge.static_mount,
            "serve a directory's files without Python",
            "`DIR` may be one file. The settings file may use a table. "
            "See [Static files](edge.md#static-files).",
            separator=r",(?=\s*/[^,=]*=)",
        ),
        Option(
            "internal",
            "URL=DIR",
            edge.static_mount,
            "files that only the app can have sent",
            "It names them in `X-Accel-Redirect` or `X-Sendfile`. "
            "See [Protected files](edge.md#protected-files).",
            separator=r",(?=\s*/[^,=]*=)",
        ),
        _switch(
            "compress",
            "compress text with zstd, brotli or gzip",
            "See [Compression](edge.md#compression).",
        ),
        _switch(
            "cache",
            "keep replies that the app marks as shareable",
            "See [The cache](cache.md).",
        ),
        Option(
            "cache-size",
            "SIZE",
            values.size,
            "memory for them",
            "At most a twentieth of the memory limit is used.",
            default="64M",
        ),
    ),
    "App": (
        Option(
            "interface",
            "NAME",
            values.one_of("wsgi", "asgi", "gevent"),
            "wsgi, asgi or gevent",
            "`gevent` patches the standard library before a WSGI app is imported, and runs its "
            "requests in greenlets. It needs the gevent package. An app that patches itself is "
            "detected, and runs in greenlets even with `--interface wsgi`, unless `--threads 1` is "
            "given.",
            unset="detected",
        ),
        _switch(
            "factory",
            "call APP to get the app",
            "A callable that needs no arguments is taken for a factory without this option.",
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
            "The format is python-dotenv's, in UTF-8. `--env` and the environment override it. "
            "Each reload reads it again, so `--user` must be able to read it.",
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
            "given. Without this option, `$WEB_CONCURRENCY` is a ceiling, and an app in which "
            "[the audit](audit.md) finds state stays at one.",
            unset="auto; 1 with state",
            short="-w",
        ),
        Option(
            "threads",
            "COUNT",
            values.count,
            "WSGI threads per worker",
            f"`auto` is up to {AUTOMATIC_THREADS} in a worker, and {AUTOMATIC_THREADS_IN_ALL} in "
            "all or `--max-concurrency` if that is more. "
            "`1` guarantees one request at a time in each worker, on its main thread. "
            "Without this option, so does [a finding of the audit](audit.md#threads). "
            "It is unused under ASGI and gevent.",
            unset="auto; 1 with --workers N",
        ),
        Option(
            "max-concurrency",
            "N",
            values.whole_number(1, 1_000_000),
            "most requests inside the app at once",
            "A hard cap over all workers. Other requests wait in the queue. "
            "Open event streams and WebSockets do not count.",
            unset="automatic",
        ),
        Option(
            "max-db-connections",
            "N",
            values.share,
            "most connections to each database, auto or off",
            "This instance's share of each [database](databases.md), over all workers. `auto` "
            "learns it when the database refuses a connection. Either way a request waits for a "
            "connection instead of failing. `off` leaves the drivers untouched.",
            default="auto",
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
        _switch(
            "preload",
            "import once and fork, or in each worker",
            "Left unset, forebay forks unless the import leaves [something that forks must not "
            "share](audit.md#forks), or memory has no room for a spare copy of the app. "
            "On macOS it does not fork.",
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
            "timeout",
            "TIME",
            values.duration,
            "time to begin a reply, then 504; 0 is off",
            "It runs from when the app gets the request until the head of its reply. The stack is "
            "logged, and a coroutine is cancelled. For a thread, the worker is replaced once its "
            "other requests have finished.",
            default="300s",
            short="-t",
        ),
        Option(
            "slow-request",
            "TIME",
            values.duration,
            "log a request's stack after this; 0 is off",
            "At most once a minute for each route.",
            default="15s",
        ),
        Option(
            "drain-delay",
            "TIME",
            values.duration,
            "time to keep serving before a stop",
            "It lets a load balancer stop sending, and comes before `--graceful-timeout` starts "
            f"counting. The default is {KUBERNETES_DRAIN_DELAY} on Kubernetes "
            "(`KUBERNETES_SERVICE_HOST` without `K_SERVICE`).",
            default="0",
        ),
        Option(
            "graceful-timeout",
            "TIME",
            values.duration,
            "time for requests to finish at a stop",
            "It also bounds the drain of a worker that is replaced, and the jobs that requests "
            "began. "
            f"May be 0. The default is {CLOUD_RUN_GRACEFUL_TIMEOUT} on Cloud Run (`K_SERVICE`).",
            default="25s",
        ),
        Option(
            "keep-alive",
            "TIME",
            values.duration,
            "idle time between requests; 0 is off",
            "Keep it above your load balancer's own: Cloudflare's is 900s, and Envoy's an hour.",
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
    "Reloading and recycling": (
        _switch(
            "reload",
            "reload when source changes, for development",
            "It watches the `.py` files under the app's directory and `--pythonpath`, the "
            "settings file and `--env-file`.",
        ),
        Option(
            "touch-reload",
            "FILE",
            values.path,
            "reload when this file is touched",
            "Creating or replacing the file counts, and so does moving a symlink in its path. "
            "Deleting it does not.",
            separator=",",
        ),
        Option(
            "warm-up",
            "PATH",
            warm_up.target,
            "new code must answer it to take traffic",
            "It must get a status below 400, at the start and at each reload. A whole URL gives "
            "the host and scheme too. See [Warm-up](operations.md#warm-up).",
            separator=r",(?=\s*(?:/|https?://))",
        ),
        Option(
            "max-requests",
            "N",
            values.zero_is_off(values.whole_number(1, 10**12)),
            "replace a worker after this many requests",
            f"{_RECYCLING} Each worker's count is raised by up to 10%, to spread them out.",
            unset="off",
        ),
        Option(
            "max-worker-age",
            "TIME",
            values.zero_is_off(values.duration),
            "replace a worker at this age",
            f"{_RECYCLING} Each worker's age is raised by up to 10%, to spread them out.",
            unset="off",
        ),
        Option(
            "max-worker-memory",
            "SIZE",
            values.zero_is_off(values.size),
            "replace a worker that outgrows this",
            f"Only its private memory counts. {_RECYCLING}",
            unset="off",
        ),
    ),
    "Process": (
        Option(
            "pid",
            "FILE",
            values.path,
            "write the process id here",
            "It is written before `--user` takes effect, and removed at exit if that user may.",
        ),
        Option(
            "user",
            "USER",
            values.account,
            "run as this user once listening",
            "A name or a number. `HOME`, `USER`, `LOGNAME` and the groups follow. A number that "
            "has no account needs `--group`.",
            short="-u",
        ),
        Option(
            "group",
            "GROUP",
            values.account,
            "run as this group once listening",
            "A name or a number.",
            unset="that of --user",
            short="-g",
        ),
        Option(
            "control-socket",
            "PATH",
            values.path,
            "socket for status, reload and stop",
            "Only the server's user and root can use it. It is made after `--user` takes effect.",
            unset="in a private directory",
        ),
    ),
    "Parking": (
        Option(
            "max-parked",
            "N",
            values.whole_number(1, 100_000_000),
            "most requests parked or proxied, then 503",
            "Each also needs a descriptor. See [Parking](parking.md).",
            default="100000",
        ),
        Option(
            "wake-socket",
            "PATH",
            values.path,
            "a socket for forebay.wake() in other processes",
            "Its mode is 666, so restrict access with its directory. Workers need none.",
        ),
        Option(
            "upstream",
            "NAME=URL",
            edge.upstream,
            "a server that Forebay-Proxy may name",
            "The URL is `http://HOST:PORT`, with any path prefix. A file may use a table.",
            separator=r",(?=\s*[\w.-]+=)",
        ),
        _switch("park-compat", "park on a 418 with X-OffloadToPoller-Url"),
    ),
    "Monitoring": (
        Option(
            "admin",
            "HOST:PORT",
            parse_admin,
            "serve the status page, metrics and probes",
            "It is read-only and has no password. See [Monitoring](monitoring.md).",
            unset="off",
        ),
        Option(
            "health-path",
            "PATH",
            edge.health_path,
            "answer readiness probes on the public port",
            "They never reach the queue or the app.",
            unset="off",
        ),
        Option(
            "statsd",
            "HOST:PORT",
            statsd.address,
            "send gunicorn's StatsD metrics here",
            "It may be `unix:/PATH`. See [StatsD](monitoring.md#statsd).",
            unset="off",
        ),
        Option("statsd-prefix", "TEXT", statsd.prefix, "put this before their names"),
        Option("statsd-tags", "TAG", statsd.tag, "a DogStatsD tag for them all", separator=","),
        _switch(
            "traces",
            "send a span for each request, by OTLP over HTTP",
            "The standard `OTEL_*` variables set it up. See [Traces](traces.md).",
        ),
        _switch(
            "access-log",
            "log every request",
            "Left unset, it is on when the log goes to a terminal at level `info` or `debug`. "
            "See [Logs](monitoring.md#logs).",
            unset="on at a terminal",
            negatable=True,
        ),
        Option(
            "access-log-file",
            "FILE",
            values.path,
            "keep the access log apart; - is stdout",
            "SIGUSR1 reopens it. This option and the next turn the access log on.",
            unset="the log",
        ),
        Option(
            "access-log-format",
            "TEXT",
            check_access_format,
            "its lines, as in '{client} {url} {status}'",
            "See [Access log](monitoring.md#access-log).",
        ),
        Option(
            "log-format",
            "FORMAT",
            values.one_of("text", "json"),
            "text or json",
            "`json` covers what the app prints too.",
            default="text",
        ),
        Option(
            "log-level",
            "LEVEL",
            values.one_of("debug", "info", "warning", "error"),
            "debug, info, warning or error",
            default="info",
        ),
        Option(
            "log-file",
            "FILE",
            values.path,
            "append the log here; SIGUSR1 reopens it",
            "What the app prints goes there too. It is first opened before `--user` takes effect. "
            "`-` is stderr.",
            unset="stderr",
        ),
    ),
    "General": (
        Option(
            "config",
            "FILE",
            values.path,
            "the settings file",
            "It may also be [gunicorn's or uWSGI's](migrating.md). Not a key in the file itself.",
            unset="forebay.toml or pyproject.toml",
            short="-c",
        ),
    ),
}

FLAG_OPTIONS = tuple(option for group in GROUPS.values() for option in group)
OPTIONS = {option.name: option for option in (APP, *FLAG_OPTIONS)}
