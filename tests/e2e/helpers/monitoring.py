"""Readers for the admin port and for a JSON log."""

import json
import re

from tests.server import eventually

ADMIN = ("--admin", "127.0.0.1:0")
JSON_LOG = ("--log-format", "json")


def metrics(server):
    """Each series as it is written, without the prefix, and its value."""
    text = server.admin("/metrics").text
    series = re.findall(r"^forebay_(.+) (\S+)$", text, re.MULTILINE)
    return {name: float(value) for name, value in series}


def wait_for_metrics(server, expected):
    eventually(lambda: expected.items() <= metrics(server).items(), lambda: metrics(server))


def replies(route, status=200):
    return f'requests_total{{route="{route}",status="{status}"}}'


def status(server):
    return server.admin("/status.json").json()


def wait_for_status(server, is_wanted):
    def wanted():
        found = status(server)
        return is_wanted(found) and found

    return eventually(wanted, lambda: status(server) | {"history": "...", "settings": "..."})


def events(text, **wanted):
    """Every whole line must be JSON, by the strictest idea of where a line ends."""
    found = map(json.loads, text[: text.rfind("\n") + 1].splitlines())
    return [event for event in found if wanted.items() <= event.items()]


def wait_for_events(server, count=1, **wanted):
    eventually(lambda: len(events(server.log(), **wanted)) >= count, server.log)
    return events(server.log(), **wanted)
