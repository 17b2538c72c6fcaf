"""How each server is started: forebay with no option, each peer tuned for one core."""

import sys
from dataclasses import dataclass
from pathlib import Path

from .workloads import App

FOREBAY = "forebay"


@dataclass(frozen=True)
class Server:
    name: str  # also the name of its distribution
    commands: dict[str, str]  # by interface, with {app} and {port}
    keeps_alive: bool = True

    def serves(self, app: App) -> bool:
        return app.interface in self.commands

    def command(self, app: App, port: int) -> list[str]:
        program, *arguments = self.commands[app.interface].format(app=app.target, port=port).split()
        return [str(Path(sys.executable).with_name(program)), *arguments]


_FOREBAY = "forebay {app} --bind 127.0.0.1:{port}"
# Past its backpressure, 1,024 by default, granian accepts no more connections.
_GRANIAN = "granian {app} --port {port} --no-access-log --backpressure 16384"
# By default uvicorn would close the idle connections before they are weighed.
_UVICORN = (
    "uvicorn {app} --port {port} --no-access-log --loop uvloop --http httptools"
    " --timeout-keep-alive 620"
)

SERVERS = {
    server.name: server
    for server in (
        Server(FOREBAY, {"wsgi": _FOREBAY, "asgi": _FOREBAY}),
        Server(
            "granian",
            {
                "wsgi": f"{_GRANIAN} --interface wsgi --blocking-threads 1",
                "asgi": f"{_GRANIAN} --interface asgi --loop uvloop",
            },
        ),
        Server("bjoern", {"wsgi": "python -m bench.run_bjoern {app} {port}"}),
        Server("gunicorn", {"wsgi": "gunicorn {app} --bind 127.0.0.1:{port}"}, keeps_alive=False),
        Server("uvicorn", {"asgi": _UVICORN}),
    )
}
