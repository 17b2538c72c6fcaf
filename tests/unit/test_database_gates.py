"""What counting costs an app whose database has room."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from forebay._databases import django
from forebay._databases.claim import Claim, Driver
from forebay._databases.gate import Address, Gate
from forebay._databases.libraries.common import address
from forebay._databases.state import HOLDER, Holder, process


@pytest.fixture
def gate(monkeypatch):
    totals = SimpleNamespace(held=0, waiting=0, stuck=0, share=None)
    gate = Gate(Address("db", "db"), Mock(mask=4, totals=lambda *_: totals))
    monkeypatch.setattr(process, "is_serving", True)
    monkeypatch.setattr(process, "gates", {"db": gate})
    token = HOLDER.set(None)
    yield gate
    HOLDER.reset(token)


def connect(gate):
    """For a new request. The connection notes each time that it is asked whether it has closed."""
    HOLDER.set(Holder())
    claim = Claim(gate, Driver(bool, lambda it: it.is_closed(), Exception), None, 1)
    assert claim.poll() is None
    claim.handle_connection(connection := Mock(**{"is_closed.return_value": False}))
    claim.end()
    return connection


def test_nobody_is_said_to_wait_while_there_is_room(gate):
    connect(gate)

    assert {call.kwargs["waiting"] for call in gate.counts.publish.call_args_list} == {0}
    assert HOLDER.get().databases == gate.mask


def test_a_request_looks_only_at_its_own_connections(gate):
    other, own = connect(gate), connect(gate)
    own.is_closed.return_value = True

    django._handle_end(None)

    other.is_closed.assert_not_called()
    assert [place.connection for place in gate.places] == [other]


def test_long_names_stay_apart_within_what_the_table_keeps():
    first, second = (address("é" * 100, 5432, "app", it).name.encode() for it in "ab")

    assert first != second
    assert len(first) <= 128
