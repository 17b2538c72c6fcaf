"""How each server is started: forebay with no option, and each peer by default or tuned."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

from .workloads import App

FOREBAY = "forebay"
FIXED = "forebay-fixed"


@dataclass(frozen=True)
class Server:
    name: str
    commands: dict[str, str]  # by interface, with the fields that `command` fills
    needs: tuple[str, ...]  # by their names in `machine.versions`
    keeps_alive: bool = True
    lacks: tuple[str, ...] = ()  # apps whose framework its Python does not have
    any_case: bool = True  # False if it is set up for certain cases

    def serves(self, app: App) -> bool:
        return app.interface in self.commands and app.name not in self.lacks

    def plus(self, options: str, wsgi: str = "") -> "Server":
        """With more options, some of which may be only for a WSGI app."""
        commands = {
            interface: f"{command} {options} {wsgi if interface == 'wsgi' else ''}".strip()
            for interface, command in self.commands.items()
        }
        return replace(self, commands=commands)

    def command(self, app: App, port: int, cores: int, home: Path) -> list[str]:
        fields = {"app": app.target, "port": port, "n": cores, "2n+1": 2 * cores + 1}
        words = self.commands[app.interface].split()
        program, *arguments = (word.format(venv=sys.prefix, home=home, **fields) for word in words)
        return [str(Path(sys.executable).parent / program), *arguments]


def _wsgi(
    name: str, command: str, *needs: str, keeps_alive: bool = True, any_case: bool = True
) -> Server:
    return Server(name, {"wsgi": command}, needs, keeps_alive, any_case=any_case)


def _granian(name: str, options: str, wsgi: str = "") -> Server:
    command = "granian {app} --port {port} --no-access-log " + options
    commands = {
        "wsgi": f"{command} --interface wsgi {wsgi}".strip(),
        "asgi": f"{command} --interface asgi --loop uvloop",
    }
    return Server(name, commands, ("granian",))


def _on_py39(name: str, options: str, keeps_alive: bool) -> Server:
    command = "{venv}/py39/bin/" + _GUNICORN + options
    return Server(name, {"wsgi": command}, ("Meinheld",), keeps_alive, lacks=("django",))


def _free_threaded(name: str, server: Server) -> Server:
    commands = {interface: "{venv}/free/bin/" + it for interface, it in server.commands.items()}
    return Server(name, commands, ("CPython with free threads",), any_case=False)


def _nginx(name: str, site: str, options: str = "") -> Server:
    command = f"python -m bench.nginx bench/{site}/nginx.conf {{port}} {options}".strip()
    return _wsgi(name, command, "nginx", any_case=False)


_FOREBAY = "forebay {app} --bind 127.0.0.1:{port}"
_FIXED = _FOREBAY + " --workers 2"
_GUNICORN = "gunicorn {app} --bind 127.0.0.1:{port}"
# By default uvicorn would close the idle connections before they are weighed.
_UVICORN = (
    "uvicorn {app} --port {port} --no-access-log --loop uvloop --http httptools"
    " --timeout-keep-alive 620"
)
_UWSGI = "uwsgi --http-socket 127.0.0.1:{port} --virtualenv {venv}"
# It closes after each reply, and does not say so unless it is told to.
_CHEAPER = (
    " --module {app} --master --need-app --die-on-term --disable-logging --listen 2048"
    " --add-header Connection:close"
    " --processes 16 --cheaper {n} --cheaper-initial {n} --cheaper-step {n}"
)
_APACHE = "python -m bench.apache {app} {port}"
_INI = "bench/parking/uwsgi.ini"
_PLAIN = Server(FOREBAY, {"wsgi": _FOREBAY, "asgi": _FOREBAY}, (FOREBAY,))
FOREBAY_FREE = _free_threaded(FOREBAY, _PLAIN)

SERVERS = {
    server.name: server
    for server in (
        _PLAIN,
        Server(FIXED, {"wsgi": _FIXED + " --threads 128", "asgi": _FIXED}, (FOREBAY,)),
        # Past its backpressure, 1,024 by default, granian accepts no more connections.
        _granian("granian", "--backpressure 16384", wsgi="--blocking-threads 1"),
        _granian("granian-workers", "--workers {n}"),
        _free_threaded(
            "granian-free", _granian("granian", "--workers {n}", "--blocking-threads 1")
        ),
        _free_threaded("forebay-threads", _PLAIN.plus("--workers 1 --threads auto")),
        _free_threaded("forebay-processes", _PLAIN.plus("--workers {n}")),
        _wsgi("bjoern", "python -m bench.run_bjoern {app} {port}", "bjoern"),
        Server("uvicorn", {"asgi": _UVICORN}, ("uvicorn",)),
        Server("uvicorn-workers", {"asgi": _UVICORN + " --workers {n}"}, ("uvicorn",)),
        _wsgi("gunicorn", _GUNICORN, "gunicorn", keeps_alive=False),
        _wsgi("gunicorn-sync", _GUNICORN + " --workers {2n+1}", "gunicorn", keeps_alive=False),
        # On two cores, as many threads as PostgreSQL has connections by default.
        _wsgi("gunicorn-threads", _GUNICORN + " --workers {n} --threads 50", "gunicorn"),
        _wsgi("gunicorn-ample", _GUNICORN + " --workers {n} --threads 100", "gunicorn"),
        _wsgi("gunicorn-500", _GUNICORN + " --workers {n} --threads 250", "gunicorn"),
        _wsgi("gunicorn-gevent", _GUNICORN + " --worker-class gevent", "gunicorn", "gevent"),
        _on_py39("gunicorn-py39", "", keeps_alive=False),
        _on_py39("meinheld-py39", " --worker-class meinheld.gmeinheld.MeinheldWorker", True),
        _wsgi("uwsgi", _UWSGI + _CHEAPER, "uwsgi", keeps_alive=False),
        _wsgi("uwsgi-ini", f"{_UWSGI} --ini {_INI}", "uwsgi", any_case=False),
        _wsgi("apache", _APACHE + " prefork", "Apache", "mod_wsgi"),
        _wsgi("apache-daemon", _APACHE + " daemon", "Apache", "mod_wsgi"),
        _nginx("nginx", "edge"),
        _nginx("nginx-cached", "edge", "--file-cache"),
        _nginx("nginx-proxy-cache", "edge", "--app {app} --proxy-cache"),
        _nginx("nginx-proxy-cache-open", "edge", "--app {app} --proxy-cache --file-cache"),
        _nginx("nginx-balancer", "monitoring"),
        _nginx("gunicorn-njs", "parking", "--app {app}"),
        _nginx("gunicorn-nginx", "edge", "--app {app}"),
        _nginx("gunicorn-nginx-threads", "edge", "--app {app} --worker-class gthread"),
        _nginx("gunicorn-nginx-gevent", "edge", "--app {app} --worker-class gevent"),
    )
}
# With no sizing option, since a sweep adds those.
FOR_A_SWEEP = (
    Server("gunicorn", {"wsgi": _GUNICORN, "asgi": _GUNICORN}, ("gunicorn", "uvicorn")),
    Server("uvicorn", {"wsgi": _UVICORN, "asgi": _UVICORN}, ("uvicorn",)),
    _granian("granian", ""),
)
# The file names the app.
FOREBAY_WITH_INI = _wsgi(FOREBAY, f"forebay -c {_INI} --bind 127.0.0.1:{{port}}", FOREBAY)


def pick(*names: str) -> tuple[Server, ...]:
    return tuple(SERVERS[name] for name in names)


# Each has one setting for all of the sizing sections.
WITH_SIZING_PEERS = pick(
    FOREBAY, "gunicorn", "gunicorn-sync", "gunicorn-threads", "uwsgi", "granian-workers"
)
