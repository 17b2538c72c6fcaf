"""Run the benchmark: progress goes to stderr, and the tables to stdout."""

import signal
import sys
import tempfile
from pathlib import Path

from . import machine, options
from .errors import BenchError
from .launcher import Launcher
from .plan import Plan
from .report import Report


def main() -> int:
    plan = options.parse()
    # Servers have sessions of their own, so only an orderly exit from here stops them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        _run(plan)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(plan: Plan) -> None:
    steps = list(plan.steps())
    machine.check_installed(plan.servers)
    machine.allow_connections(max(case.connections for case, _ in steps))
    report = Report(plan, machine.claim_cores(), machine.describe(), machine.versions(plan.servers))
    try:
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
            launcher = Launcher(report.cores.server, Path(scratch))
            for number, (case, server) in enumerate(steps, start=1):
                sample = case.measure(server, launcher)
                report.samples.append(sample)
                print(f"[{number}/{len(steps)}] {case}, {server}: {sample}", file=sys.stderr)
        report.complete = True
    finally:
        if report.samples:
            path = report.save()
            print(report.markdown(), flush=True)
            print(f"Saved in {path}, with the raw samples beside it.", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
