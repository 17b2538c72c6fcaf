import asyncio
import socket
import subprocess
import sys
from collections import Counter

import pytest
from werkzeug.test import Client

from forebay._demo import app
from forebay._demo.command import generating_load
from forebay._demo.sender import send
from forebay._demo.tour import LAP_SECONDS, Arrival, arrivals
from tests.server import PATIENCE, eventually, is_alive


@pytest.mark.parametrize(
    ("url", "status", "text"),
    [
        ("/", 200, "forebay is serving"),
        ("/", 200, "forebay demo --load"),
        ("/fast", 200, "Hello from forebay"),
        ("/cpu?ms=1", 200, "computed for 1 ms"),
        ("/block?ms=0", 200, "waited for 0 ms"),
        ("/block?ms=10001", 400, "from 0 to 10000"),
        ("/cpu?ms=-1", 400, "from 0 to 10000"),
        ("/cpu?ms=nan", 400, "from 0 to 10000"),
        ("/fail", 500, "always fails"),
        ("/other", 404, "not found"),
    ],
)
def test_routes(url, status, text):
    reply = Client(app).get(url)

    assert reply.status_code == status
    assert text in reply.text
    assert reply.content_length == len(reply.data)


def test_index_links_to_the_status_page_if_there_is_one(monkeypatch):
    monkeypatch.delenv("_FOREBAY_STATUS_URL", raising=False)
    assert "status page" not in Client(app).get("/").text

    monkeypatch.setenv("_FOREBAY_STATUS_URL", 'http://127.0.0.1:8001/"')
    assert '<a href="http://127.0.0.1:8001/&quot;">status page</a>' in Client(app).get("/").text


def cpu_demand(tour, start, end):
    """In cores."""
    targets = [target for second, target in tour if start <= second < end and "/cpu" in target]
    return sum(int(target.partition("=")[2]) for target in targets) / 1000 / (end - start)


@pytest.mark.parametrize("cores", [0.5, 2, 64])
def test_tour_overloads_any_machine_and_then_lets_it_rest(cores):
    tour = list(arrivals(cores))

    for lap in (0, LAP_SECONDS):
        assert cpu_demand(tour, lap, lap + 7) < 0.3 * cores
        assert 1.2 * cores < cpu_demand(tour, lap + 21, lap + 28) < 1.6 * cores
        assert cpu_demand(tour, lap + 28, lap + LAP_SECONDS) < 0.3 * cores


def test_tour_shows_every_route_in_its_first_minute_and_ends_after_ten():
    tour = list(arrivals(2))

    paths = Counter(target.partition("?")[0] for second, target in tour if second < 60)
    assert set(paths) == {"/fast", "/cpu", "/block", "/park", "/fail"}
    assert paths["/fail"] < paths.total() / 100
    seconds = [arrival.second for arrival in tour]
    assert seconds == sorted(seconds)
    assert 599 < seconds[-1] < 600


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(PATIENCE)
        yield listening


def targets_received(tour, held=1, **options):
    """Send a tour to a server that replies only once `held` requests are waiting."""
    targets = []

    async def run():
        all_arrived = asyncio.Event()

        async def reply(reader, writer):
            targets.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
            if len(targets) == held:
                all_arrived.set()
            await all_arrived.wait()
            writer.close()

        async with await asyncio.start_server(reply, "127.0.0.1", 0) as server:
            await send(server.sockets[0].getsockname(), tour, **options)

    asyncio.run(run())
    return targets


def test_sender_waits_for_no_reply_but_bounds_its_connections(monkeypatch):
    monkeypatch.setattr("forebay._demo.sender._MAX_LATENESS_SECONDS", PATIENCE)
    # The loop turns once for each arrival, and a whole exchange takes more turns than these.
    tour = [Arrival(0, f"/{number}") for number in range(5)]

    assert sorted(targets_received(tour, held=3, max_connections=3)) == ["/0", "/1", "/2"]


def test_sender_skips_what_is_long_overdue():
    assert targets_received([Arrival(-60, "/missed"), Arrival(0.05, "/due")]) == ["/due"]


def senders_to(listener):
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,args="], text=True)
    port = f" 127.0.0.1 {listener.getsockname()[1]} "
    return [int(line.split()[0]) for line in listing.splitlines() if port in line]


def test_load_is_silent_and_ends_with_its_context(listener, program, capfd):
    program("ps")
    with generating_load(listener.getsockname()):
        with listener.accept()[0] as connection:
            assert connection.recv(5, socket.MSG_WAITALL) == b"GET /"
        (sender,) = senders_to(listener)

    assert not is_alive(sender)
    assert capfd.readouterr() == ("", "")


def test_load_ends_when_its_parent_is_killed(listener, program):
    program("ps")
    script = (
        "from forebay._demo.command import generating_load\n"
        f"with generating_load({listener.getsockname()}): input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as parent:
        listener.accept()[0].close()
        (sender,) = senders_to(listener)

        parent.kill()

        eventually(lambda: not is_alive(sender))
