import os
import socket
import sys
import time
from contextlib import ExitStack, closing

import pytest

from forebay._supervisor.host.systemd import Systemd
from tests.server import PATIENCE, short_directory

VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def systemd(monkeypatch, stack):
    def start(**variables):
        for name in VARIABLES:
            monkeypatch.setenv(name, str(variables.get(name, "")))
        return stack.enter_context(closing(Systemd()))

    return start


@pytest.fixture
def path(stack):
    return stack.enter_context(short_directory()) + "/notify"


@pytest.fixture
def manager(stack):
    def listen(name):
        listening = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        listening.bind(name.replace("@", "\0"))
        listening.settimeout(PATIENCE)
        return listening

    return listen


@pytest.mark.parametrize("prefix", ["", "@"] if sys.platform == "linux" else [""])
def test_each_state_is_one_datagram(systemd, manager, path, prefix):
    listening = manager(prefix + path)
    notifier = systemd(NOTIFY_SOCKET=prefix + path)
    before = time.clock_gettime_ns(time.CLOCK_MONOTONIC) // 1000

    notifier.ready("serving\nMAINPID=1 \udcff")
    notifier.reloading()
    notifier.alive()
    notifier.stopping()

    ready, reloading, *rest = (listening.recv(4096) for _ in range(4))
    assert ready == b"READY=1\nSTATUS=serving MAINPID=1 \\udcff"
    sent_at = int(reloading.removeprefix(b"RELOADING=1\nMONOTONIC_USEC="))
    assert before <= sent_at <= time.clock_gettime_ns(time.CLOCK_MONOTONIC) // 1000
    assert rest == [b"WATCHDOG=1", b"STOPPING=1"]
    assert not os.environ.keys() & VARIABLES


@pytest.mark.parametrize(
    ("interval", "pid", "expected"),
    [
        (3_000_000, "", 1.5),
        (3_000_000, "self", 1.5),
        (3_000_000, "0", None),
        (3_000_000, "junk", None),
        (0, "", None),
        (2**64 - 1, "", None),
        ("", "", None),
    ],
)
def test_watchdog_period(systemd, interval, pid, expected):
    notifier = systemd(WATCHDOG_USEC=interval, WATCHDOG_PID=pid.replace("self", str(os.getpid())))

    assert notifier.watchdog_period == expected


def test_a_missing_or_deaf_manager_does_no_harm(systemd, manager, path):
    manager(path)

    for name in ("", "junk", path + "-missing", path + "x" * 200, path):
        notifier = systemd(NOTIFY_SOCKET=name)
        for _ in range(2000):
            notifier.alive()


def test_a_manager_may_make_its_socket_anew(systemd, manager, path):
    first = manager(path)
    notifier = systemd(NOTIFY_SOCKET=path)
    first.close()
    os.unlink(path)
    second = manager(path)

    notifier.alive()

    assert second.recv(4096) == b"WATCHDOG=1"
