"""The command line."""

import argparse
from collections.abc import Collection, Sequence

from .plan import Plan
from .servers import SERVERS
from .workloads import APPS, SECTIONS


def parse(arguments: Sequence[str] | None = None) -> Plan:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measure forebay beside other Python servers, on one core.",
        epilog="One cell: --sections throughput --apps wsgi --servers forebay --connections 64",
    )
    _add_selection(parser, "--sections", SECTIONS)
    _add_selection(parser, "--apps", APPS)
    _add_selection(parser, "--servers", SERVERS)
    parser.add_argument(
        "--connections",
        type=lambda text: [_positive(word) for word in text.split(",")],
        metavar="N,...",
        help="wrk's connections (default: each section's own)",
    )
    for flag, default, meaning in (
        ("--idle-connections", 10_000, "connections held open for the footprint"),
        ("--rounds", 3, "measurements of each cell"),
        ("--duration", 2, "seconds of load in each measurement"),
    ):
        help_text = f"{meaning} (default: {default})"
        parser.add_argument(flag, type=_positive, default=default, metavar="N", help=help_text)

    plan = Plan(**vars(parser.parse_args(arguments)))
    if not any(plan.steps()):
        parser.error("these sections, apps and servers have nothing in common to measure")
    return plan


def _add_selection(parser: argparse.ArgumentParser, flag: str, known: Collection[str]) -> None:
    choices = ", ".join(known)

    def select(text: str) -> list[str]:
        names = text.split(",")
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {choices}")
        return [name for name in known if name in names]

    parser.add_argument(
        flag, type=select, default=list(known), metavar="NAME,...", help=f"default: {choices}"
    )


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)
