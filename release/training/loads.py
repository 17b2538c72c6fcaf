"""Serves the shop on loopback, and sends it a fixed number of requests."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import trustme
from websockets.sync.client import connect

from release.training import shop

PATIENCE = 300
BROWSER = (
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Accept: text/html,application/xhtml+xml,*/*;q=0.8",
    "Accept-Language: en-GB,en;q=0.5",
    "Cookie: basket=81f3; theme=dark",
    "X-Forwarded-For: 198.51.100.7",
)
PAGES = ("/stock/7", "/basket", "/offers", "/account", "/assets/site.css", "/stock/8?a=1", "/gone")
# What a site turns on when it has no proxy before it.
EDGE = ("--compress", "--cache", "--access-log", "--access-log-file=/dev/null")
TLS = ("--certfile=site.pem",)


class Load(NamedTuple):
    requests: int
    clients: int
    paths: tuple[str, ...]
    headers: tuple[str, ...] = ()
    upload: str | None = None


LOADS = (
    Load(30_000, 48, ("/stock/12", "/stock/345?colour=red")),
    Load(1_000, 1, ("/stock/12",), BROWSER),
    Load(7_000, 24, PAGES, BROWSER),
    *(Load(350, 4, PAGES, (f"Accept-Encoding: {name}",)) for name in ("gzip", "br", "zstd")),
    Load(1_000, 40, ("/search?q=boots",)),
    Load(2_000, 8, ("/orders",), ("Content-Type: application/json",), "order.json"),
    Load(40, 4, ("/orders",), upload="assets/photo.jpg"),
    Load(120, 4, ("/export", "/assets/photo.jpg")),
)
WITHOUT_KEEP_ALIVE = Load(1_500, 8, ("/stock/12", "/basket"), ("Connection: close",))


def train(forebay: Path, directory: Path) -> None:
    """`forebay` is the command to run, and `directory` an empty one for the site's files."""
    (directory / "assets").mkdir()
    (directory / "assets/site.css").write_bytes(shop.PAGE)
    (directory / "assets/photo.jpg").write_bytes(bytes(range(256)) * 3000)
    (directory / "order.json").write_bytes(shop.PAGE[:700])
    (directory / "shop.py").write_bytes(Path(shop.__file__).read_bytes())
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(directory / "site.pem")

    for app in ("shop:wsgi", "shop:asgi"):
        with _serving(forebay, directory, app) as url:
            for load in (*LOADS, WITHOUT_KEEP_ALIVE):
                _send(load, url, directory, "--h1")
            if app == "shop:asgi":
                _chat(url)
        with _serving(forebay, directory, app, *EDGE, *TLS) as url:
            for load in LOADS:
                fewer = load._replace(requests=load.requests // 4)
                _send(fewer, url, directory, "--h1")
                _send(fewer, url, directory, "--max-concurrent-streams=4")
            _send(WITHOUT_KEEP_ALIVE._replace(requests=200), url, directory, "--h1")


@contextmanager
def _serving(forebay: Path, directory: Path, *arguments: str) -> Iterator[str]:
    log = directory / "log"
    command = [str(forebay), *arguments, "--bind=127.0.0.1:0", "--static=/assets=assets"]
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=directory, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE
        while not (ready := re.search(r"ready on (https?://[\d.:]+)[\s,]", log.read_text())):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"the server to train did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield ready[1]
    finally:
        server.terminate()
        server.wait(PATIENCE)


def _send(load: Load, url: str, directory: Path, protocol: str) -> None:
    command = ["h2load", protocol, f"--requests={load.requests}", f"--clients={load.clients}"]
    command += [f"--header={header}" for header in load.headers]
    command += [f"--data={load.upload}"] if load.upload else []
    command += [url + path for path in load.paths]
    report = subprocess.check_output(command, cwd=directory, text=True, timeout=PATIENCE)
    # A profile of refusals would optimise the wrong code.
    if (
        f" {load.requests} done" not in report
        or " 0 errored" not in report
        or " 0 5xx" not in report
    ):
        raise SystemExit(f"a training load failed: {load}\n{report}")


def _chat(url: str) -> None:
    for _ in range(10):
        with connect(url.replace("http", "ws", 1), proxy=None) as socket:
            for row in shop.ROWS[:100]:
                socket.send(row)
                socket.send(row.encode())
                socket.recv(PATIENCE)
                socket.recv(PATIENCE)
