"""Closed-loop load from wrk, sent to a loopback port."""

import json
from dataclasses import dataclass
from pathlib import Path

from .client import LOOPBACK
from .errors import BenchError
from .load_tool import run_load_tool
from .workloads import Request

_SCRIPT = Path(__file__).with_name("wrk.lua")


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
    return parse(run_load_tool(command, seconds))


def parse(output: str) -> Totals:
    for line in output.splitlines():
        if line.startswith("{"):
            totals = Totals(**json.loads(line))
            if totals.requests > 0:
                return totals
    raise BenchError(f"wrk completed no request:\n{output.strip()}")
