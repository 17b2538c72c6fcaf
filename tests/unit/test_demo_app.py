import pytest
from werkzeug.test import Client

from forebay._demo import app


@pytest.mark.parametrize(
    ("url", "status", "text"),
    [
        ("/", 200, "forebay is serving"),
        ("/fast", 200, "Hello from forebay"),
        ("/cpu?ms=1", 200, "computed for 1 ms"),
        ("/block?ms=0", 200, "waited for 0 ms"),
        ("/block?ms=10001", 400, "from 0 to 10000"),
        ("/cpu?ms=-1", 400, "from 0 to 10000"),
        ("/cpu?ms=nan", 400, "from 0 to 10000"),
        ("/other", 404, "not found"),
    ],
)
def test_routes(url, status, text):
    reply = Client(app).get(url)

    assert reply.status_code == status
    assert text in reply.text
    assert reply.content_length == len(reply.data)
