"""A pool that is made at import has pipes before it has threads or children."""

from concurrent.futures import ThreadPoolExecutor

POOL = """
from concurrent.futures import ProcessPoolExecutor

pool = ProcessPoolExecutor(1)

@action
def negate(number):
    return pool.submit(abs, int(number)).result(10) * -1
"""


def test_each_request_gets_its_own_result(serve_wsgi):
    server = serve_wsgi("--workers", 2, "--threads", 1, code=POOL)

    with ThreadPoolExecutor(4) as clients:
        replies = clients.map(lambda number: server.get(f"/negate?number={number}"), range(16))

    assert [reply.json() for reply in replies] == [-number for number in range(16)]
    assert "leaves a pipe" in server.log()
    assert server.stop() == 0
