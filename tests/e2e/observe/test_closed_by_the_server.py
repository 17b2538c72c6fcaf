"""A request that the server ends is not put down to a client that left."""

import pytest

from tests.e2e.helpers.clients import head, read_reply
from tests.e2e.helpers.collector import outcome
from tests.e2e.helpers.http2 import Http2
from tests.e2e.helpers.monitoring import ADMIN, metrics
from tests.server import eventually

IMPATIENT = ("--io-timeout", "500ms")


@pytest.fixture
def observed(serve_each, collector):
    return lambda *arguments: serve_each(*ADMIN, "--traces", *arguments, env=collector.env)


def statuses(server):
    counted = [name for name, count in metrics(server).items() if count]
    return {int(name[-5:-2]) for name in counted if name.startswith("requests_total{")}


def test_a_stalled_upload_is_counted_and_traced_with_the_408_that_it_got(observed, collector):
    server = observed(*IMPATIENT)

    upload = server.connect(head("POST", "/digest", "Content-Length: 10") + b"half")

    assert read_reply(upload)[0] == 408
    assert [*map(outcome, collector.wait_for("/digest"))] == [(408, None, False)]
    assert statuses(server) == {408}


def test_the_streams_of_a_closed_connection_share_its_cause(observed, collector, journal):
    server = observed(*IMPATIENT, "--workers", 2)
    client = Http2(server.connect())
    client.begin("/hold")
    journal.wait("held")

    client.protocol.increment_flow_control_window(2**30, client.begin("/blocks?count=500"))
    client.flush()

    assert [*map(outcome, collector.wait_for("/hold"))] == [(408, None, False)]
    # A slow reader is no fault of the server's.
    (reply,) = collector.wait_for("/blocks")
    assert outcome(reply) == (200, None, False)
    assert "--io-timeout" in reply.attributes["forebay.refusal"]
    assert statuses(server) == {200, 408}


@pytest.mark.slow
def test_a_reply_cut_off_for_memory_is_an_error(serve_asgi, collector):
    limited = "--workers", 1, "--memory-limit", "160M"
    server = serve_asgi(*ADMIN, *limited, "--traces", env=collector.env)

    _readers = [server.begin("/blocks?count=1000", receive_buffer=4096) for _ in range(200)]

    eventually(lambda: (200, "cut_off", False) in map(outcome, collector.spans("/blocks")))
    assert not any(it.attributes.get("forebay.client_left") for it in collector.spans("/blocks"))
