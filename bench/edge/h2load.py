"""Closed-loop load over TLS and HTTP/2 from h2load, sent to a loopback port."""

import re
from dataclasses import dataclass

from ..client import LOOPBACK
from ..errors import BenchError
from ..load_tool import run_load_tool
from ..workloads import Request
from .site import CIPHER

_NEGOTIATED = ("TLS Protocol: TLSv1.3", f"Cipher: {CIPHER}", "Application protocol: h2")


@dataclass(frozen=True)
class Totals:
    successes: int
    failures: int


def run(port: int, request: Request, connections: int, streams: int, seconds: int) -> Totals:
    command = ["h2load", f"-c{connections}", f"-m{streams}", f"--duration={seconds}"]
    command.append(f"--tls13-ciphers={CIPHER}")
    # HTTP/2 forbids `Connection`.
    headers = {name: value for name, value in request.headers.items() if name != "Connection"}
    command += [f"--header={name.lower()}: {value}" for name, value in headers.items()]
    command.append(f"https://{LOOPBACK}:{port}{request.path}")
    return parse(run_load_tool(command, seconds), len(request.expected))


def parse(output: str, body_bytes: int) -> Totals:
    requests = re.search(r"^requests: .* (\d+) succeeded, (\d+) failed", output, re.MULTILINE)
    statuses = re.search(r"^status codes: \d+ 2xx, (\d+) 3xx", output, re.MULTILINE)
    data = re.search(r"^traffic: .*\((\d+)\) data", output, re.MULTILINE)
    if not (requests and statuses and data and int(requests[1])):
        raise BenchError(f"h2load completed no request:\n{output.strip()}")
    for line in _NEGOTIATED:
        if line not in output.splitlines():
            raise BenchError(f"h2load did not report {line!r}:\n{output.strip()}")
    # h2load takes a redirect or a missing body for a success.
    successes = min(int(requests[1]) - int(statuses[1]), int(data[1]) // body_bytes)
    if successes <= 0:
        raise BenchError(f"h2load got no whole page:\n{output.strip()}")
    return Totals(successes, failures=int(requests[2]) + int(requests[1]) - successes)
