"""Polls and new requests share one thread, and neither can shut the other out."""

import pytest

import forebay
from tests.e2e.apps.scripted import Reply
from tests.e2e.helpers.clients import head, read_reply, wait_for_the_front
from tests.e2e.helpers.parking import DONE, NEVER, NOT_YET, park, wait_for_requests
from tests.e2e.helpers.releases import repeating

MANY = 100


def test_new_requests_are_served_among_ceaseless_polls(serve_script, script):
    server = serve_script()
    script.set("/order", park(every=0.001))
    script.set("/result", NOT_YET)
    script.set("/page", Reply())
    waiting = [server.begin("/order") for _ in range(3 * MANY)]
    wait_for_requests(script, "/order", len(waiting))

    assert [read_reply(server.begin("/page"))[0] for _ in range(5)] == [200] * 5

    script.set("/result", DONE)
    assert set(map(read_reply, waiting)) == {(200, b"done")}


def test_polls_are_served_among_ceaseless_new_requests(serve_script, script):
    server = serve_script()
    script.set("/order", park(every=0.001))
    script.set("/result", *[NOT_YET] * 9, DONE)
    script.set("/page", Reply())

    def ask(connections):
        for connection in connections:
            connection.sendall(head("GET", "/page"))
        return {read_reply(connection)[0] for connection in connections}

    crowds = [[server.connect() for _ in range(20)] for _ in range(3)]
    with repeating(*(lambda each=each: ask(each) for each in crowds)) as statuses:
        assert server.get("/order").text == "done"

    assert set().union(*statuses) == {200}


@pytest.mark.parametrize("interface", ["wsgi"])
@pytest.mark.parametrize(
    ("many", "one"), [("/result", "/page"), ("/page", "/result")], ids=["polls", "requests"]
)
def test_one_does_not_wait_for_a_backlog_of_the_other(
    serve_script, script, journal, wake_socket, many, one
):
    server = serve_script("--wake-socket", wake_socket)
    counts = {many: MANY, one: 1}
    script.set("/order", park(every=NEVER))
    script.set("/result", DONE)
    script.set("/page", DONE)
    script.set("/block", Reply(after="release"))
    clients = [server.begin("/order") for _ in range(counts["/result"])]
    wait_for_requests(script, "/order", len(clients))
    server.begin("/block")
    wait_for_requests(script, "/block")

    for path in (many, one):
        if path == "/result":
            assert forebay.wake(path)
        else:
            clients += [server.begin(path) for _ in range(counts[path])]
        wait_for_the_front(server)
    journal.add("release")

    assert set(map(read_reply, clients)) == {(200, b"done")}
    served = [seen.target for seen in script.seen() if seen.target in counts]
    assert served.index(one) < MANY / 2


SLOW_POLLS = """
import asyncio
scripted = app

async def app(scope, receive, send):
    if scope.get("path") == "/slow":
        journal.add("slow")
        await asyncio.Event().wait()
    await scripted(scope, receive, send)
"""


@pytest.mark.parametrize("interface", ["asgi"])
def test_slow_polls_are_bounded_and_hold_up_no_other_route(serve_script, script, journal):
    server = serve_script(code=SLOW_POLLS)
    script.set("/order-slow", park("/slow"))
    script.set("/order", park())
    script.set("/result", DONE)
    leaving = [server.begin("/order-slow") for _ in range(256)]
    journal.wait("slow", 256)
    for connection in leaving:
        connection.close()
    for _ in range(20):
        server.begin("/order-slow")
    wait_for_requests(script, "/order-slow", 276)

    assert [server.get("/order").text for _ in range(3)] == ["done"] * 3
    assert len(journal.find("slow")) == 256
