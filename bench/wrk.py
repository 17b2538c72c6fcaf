"""Closed-loop load from wrk, sent to a loopback port."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .client import LOOPBACK
from .errors import BenchError
from .workloads import Request

_SCRIPT = Path(__file__).with_name("wrk.lua")
_OVERRUN_SECONDS = 30


@dataclass(frozen=True)
class Totals:
    requests: int
    duration_us: int
    p50_us: int
    p99_us: int
    socket_errors: int  # failed connects, reads and writes, and replies later than 2 s
    bad_statuses: int  # 400 and above

    @property
    def failures(self) -> int:
        return self.socket_errors + self.bad_statuses


def run(port: int, request: Request, connections: int, seconds: int) -> Totals:
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", f"--script={_SCRIPT}"]
    command += [f"--header={name}: {value}" for name, value in request.headers.items()]
    command += [f"http://{LOOPBACK}:{port}{request.path}", "--", request.method]
    if request.body is not None:
        command.append(request.body.decode())
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=seconds + _OVERRUN_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise BenchError("wrk did not finish") from None
    return parse(result.stdout + result.stderr)


def parse(output: str) -> Totals:
    for line in output.splitlines():
        if line.startswith("{"):
            totals = Totals(**json.loads(line))
            if totals.requests > 0:
                return totals
    raise BenchError(f"wrk completed no request:\n{output.strip()}")
