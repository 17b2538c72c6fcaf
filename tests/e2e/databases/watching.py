"""Waits for what a server says of its one database, and floods it."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.helpers.clients import head, read_reply
from tests.e2e.helpers.monitoring import wait_for_status
from tests.server import eventually


def wait_for_database(server, **expected):
    def is_so(status):
        return any(expected.items() <= it.items() for it in status["databases"])

    return wait_for_status(server, is_so)["databases"][0]


def flood(servers, path="/", clients=24, replies=96):
    """Return each server's replies, once all have given that many to clients that never pause."""
    answers, stop = {server: [] for server in servers}, threading.Event()

    def ask(server):
        connection = server.connect()
        while not stop.is_set():
            connection.sendall(head("GET", path))
            answers[server].append(read_reply(connection))

    def describe():
        return "\n".join(f"{len(answers[it])} replies\n{it.log()[-3000:]}" for it in servers)

    with ThreadPoolExecutor(clients * len(servers)) as pool:
        asking = pool.map(ask, servers * clients)
        try:
            eventually(lambda: min(map(len, answers.values())) >= replies, describe)
        finally:
            stop.set()
        list(asking)
    everything = [reply for each in answers.values() for reply in each]
    assert {status for status, _ in everything} == {200}, describe()
    return [body for _, body in everything]
