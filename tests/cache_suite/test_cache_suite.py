"""The http-cache-tests suite, on forebay's cache and on Debian's nginx and Varnish."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.conftest import missing
from tests.nginx import running_nginx
from tests.server import PATIENCE, eventually, short_directory

HERE = Path(__file__).parent


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait(PATIENCE)


@contextmanager
def running_varnish(varnishd, origin):
    """With the settings by which the suite's authors run it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_listening():
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return True

    options = ["-F", "-j", "none", "-T", "none", "-s", "malloc,64M"]
    options += ["-p", "default_ttl=0", "-p", "default_grace=0", "-p", "default_keep=3600"]
    addresses = ["-a", f"127.0.0.1:{port}", "-b", f"127.0.0.1:{origin}"]
    with short_directory() as directory, running(varnishd, *options, *addresses, "-n", directory):
        eventually(is_listening)
        yield port


@pytest.mark.timeout(300)
def test_as_many_required_tests_pass_as_on_nginx_or_varnish(serve, program):
    node, nginx, varnishd = map(program, ("node", "nginx", "varnishd"))
    if not (HERE / "node_modules").exists():
        missing("http-cache-tests")

    def run_suite(port):
        command = [node, HERE / "client.mjs", f"http://127.0.0.1:{port}"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    with running(node, HERE / "origin.mjs", stdout=subprocess.PIPE) as origin_process:
        origin = int(origin_process.stdout.readline())
        server = serve("relay:app", "--cache", "--env", f"ORIGIN_PORT={origin}", cwd=HERE)
        site = f"location / {{ proxy_pass http://127.0.0.1:{origin}; }}"
        cache = "proxy_cache_path pages keys_zone=a:8m; proxy_cache a; proxy_cache_revalidate on;"
        with (
            running_nginx(nginx, site, http=cache) as nginx_port,
            running_varnish(varnishd, origin) as varnish_port,
            ThreadPoolExecutor() as pool,
        ):
            results = list(pool.map(run_suite, (server.port, nginx_port, varnish_port)))

    own, *peers = [sum(it is True for it in result.values()) for result in results]
    failures = {name: why for name, why in results[0].items() if why is not True}
    print(
        f"Of {len(results[0])}: forebay {own}, nginx and Varnish {peers}",
        *failures.items(),
        sep="\n",
    )
    assert min(peers) > len(results[0]) / 2, "a peer was not set up as a cache"
    assert own >= max(peers)
