"""The benchmark's `hungry` incident, with the kernel's limit in place of `--memory-limit`.

To spare the emulator, the reports, uploads and messages are half of the benchmark's, under half
of its limit.
"""

import asyncio
from collections import Counter
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest
from service import CGROUP, PATIENCE, PORT, counters

from bench.incidents import slow_clients
from bench.incidents.slow_clients import GOOD, KILLED, REFUSED

# The benchmark's fixed setting. Any server that can see the limit bounds its buffers and evicts.
_FIXED = "workers = 2\nthreads = 128"
_BLIND = "InaccessiblePaths=/sys/fs/cgroup"


async def ask(path):
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", PORT)
        with closing(writer):
            writer.write(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            status = (await reader.read())[9:12]
    except ConnectionError:
        return KILLED
    return {b"200": GOOD, b"503": REFUSED}.get(status, KILLED)


async def at_rate(path, rate, seconds):
    async def ask_later(delay):
        await asyncio.sleep(delay)
        return await ask(path)

    return Counter(await asyncio.gather(*(ask_later(n / rate) for n in range(rate * seconds))))


async def reports():
    return Counter(await asyncio.gather(*(ask("/report") for _ in range(30))))


async def leak():
    return sum(await asyncio.gather(at_rate("/leak", 20, 20), at_rate("/sleep", 2, 20)), Counter())


async def stall(script, clients, pause):
    return await slow_clients.run(PORT, script, clients, pause, cut_off=PATIENCE)


async def uploads():
    return await stall(slow_clients.upload, 1500, pause=20)


async def slow_readers(pause=20, clients=2000):
    # The benchmark keeps replies out of the kernel by small segments. Here they may go there.
    with patch.object(slow_clients, "_SEGMENT_BYTES", 0):
        return await stall(slow_clients.download, clients, pause)


async def readers_who_resume():
    """They do so while many requests are still queued."""
    return await slow_readers(pause=10)


async def readers_in_little_memory():
    return await slow_readers(clients=1000)


async def messages():
    return await stall(slow_clients.message, 100, pause=4)


_LIMITS = {
    reports: "512M",
    leak: "256M",
    uploads: "256M",
    slow_readers: "512M",
    readers_who_resume: "512M",
    readers_in_little_memory: "256M",
    messages: "256M",
}


@pytest.fixture(autouse=True)
def large_host():
    """The kernel bounds all sockets' memory by the machine's, which would shield a small guest."""
    Path("/proc/sys/net/ipv4/tcp_mem").write_text("1000000 1000000 1000000")


def kills():
    """The slice's count includes the unit's, and outlasts a restart."""
    return counters(CGROUP.parent / "memory.events")["oom_kill"]


async def outcomes_unless_killed(load):
    before, loading = kills(), asyncio.create_task(load())
    while not loading.done() and kills() == before:
        await asyncio.wait([loading], timeout=0.5)
    return loading.result() if kills() == before else None


@pytest.mark.parametrize(
    ("load", "app"),
    [(it, app) for it in _LIMITS for app in ("wsgi", "asgi") if (it, app) != (messages, "wsgi")],
)
def test_the_kernel_kills_nothing(service, load, app):
    service.start(f"MemoryMax={_LIMITS[load]}", app=app)

    outcomes = asyncio.run(outcomes_unless_killed(load))

    assert outcomes is not None, "a process was killed for want of memory"
    assert service["NRestarts"] == "0"
    # Who is refused, or cut off for stalling, depends on the emulator's speed.
    print(dict(outcomes))
    assert outcomes[GOOD] and asyncio.run(ask("/")) == GOOD


@pytest.mark.parametrize("load", _LIMITS)
def test_the_same_load_gets_a_kill_on_a_fixed_setting(service, load):
    app = "asgi" if load is messages else "wsgi"
    service.start(f"MemoryMax={_LIMITS[load]}", _BLIND, app=app, settings=_FIXED)

    assert asyncio.run(outcomes_unless_killed(load)) is None
    # An orderly stop would wait for the requests that are left.
    service.systemctl("kill", "--signal=KILL", check=False)
