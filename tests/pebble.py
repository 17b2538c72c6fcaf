"""Let's Encrypt's test authority on loopback, with a name server that sends every name there."""

import json
import os
import socket
import ssl
import subprocess
from contextlib import ExitStack, suppress

import httpx

from tests.e2e.helpers.edge import Authority
from tests.server import PATIENCE, eventually


def reserve_port(stack):
    """Nothing else is given it, but a server that sets SO_REUSEADDR can bind it."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


class Pebble:
    def __init__(self, program, directory):
        directory.mkdir()
        self._program, self._directory, self._stack = program, directory, ExitStack()
        self._own = Authority(directory)
        self._process = None
        ports = [reserve_port(self._stack) for _ in range(6)]
        self._port, self._management, self._dns, self.http_port, self.https_port, spare = ports
        self.options = (
            *("--acme-directory", f"https://127.0.0.1:{self._port}/dir"),
            *("--acme-ca", self._own.cafile),
        )
        unused = [f"-{it}=" for it in ("http01", "https01", "tlsalpn01", "defaultIPv6")]
        addresses = [f"-dns01=127.0.0.1:{self._dns}", f"-management=127.0.0.1:{spare}"]
        self._run(program("pebble-challtestsrv"), *unused, *addresses)
        self._wait_for(self._dns)

    def start(self, lifetime=3600):
        """Each start has a new root, and knows no account."""
        config = {
            "listenAddress": f"127.0.0.1:{self._port}",
            "managementListenAddress": f"127.0.0.1:{self._management}",
            "certificate": str(self._own.certfile),
            "privateKey": str(self._own.keyfile),
            "httpPort": self.http_port,
            "tlsPort": self.https_port,
            "certificateValidityPeriod": lifetime,
        }
        (path := self._directory / "pebble.json").write_text(json.dumps({"pebble": config}))
        command = [self._program("pebble"), "-config", path, "-dnsserver", f"127.0.0.1:{self._dns}"]
        self._process = self._run(*command)
        self._wait_for(self._port)
        self._wait_for(self._management)
        with httpx.Client(verify=self._own.context(), trust_env=False, timeout=PATIENCE) as client:
            root = client.get(f"https://127.0.0.1:{self._management}/roots/0").text
        self.root = self._directory / "root.pem"
        self.root.write_text(root)

    def stop(self):
        self._process.kill()
        self._process.wait(PATIENCE)

    def context(self):
        return ssl.create_default_context(cafile=self.root)

    def count(self, text):
        return (self._directory / "log").read_text().count(text)

    def orders(self):
        return self.count("POST /order-plz")

    def close(self):
        self._stack.close()

    def _run(self, *command):
        settings = {"VA_NOSLEEP": "1", "WFE_NONCEREJECT": "0", "AUTHZREUSE": "0"}
        env = {"PATH": os.environ["PATH"], **{f"PEBBLE_{it}": to for it, to in settings.items()}}
        with (self._directory / "log").open("ab") as log:
            process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def _wait_for(self, port):
        def is_listening():
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                return True

        eventually(is_listening, (self._directory / "log").read_text)
