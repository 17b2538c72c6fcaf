"""Requests get long turns at the GIL only when many compute at once, and only while that helps."""

import pytest

from forebay._worker.pile_up import LONG_INTERVAL, PileUp, Sample

CROWD = range(1, 41)


class Interpreter:
    def __init__(self):
        self.pile_up = PileUp()
        self.now, self.cpu, self.requests = 100.0, 0.0, {}

    def start(self, requests):
        # A thread's clock includes its earlier requests.
        self.requests.update(dict.fromkeys(requests, 7.0))

    def finish(self, requests):
        for request in requests:
            del self.requests[request]

    def run(self, computing, seconds=0.5, waited=0.2, elsewhere=0.0):
        """Share the time evenly, and return the rivals."""
        for request in computing:
            self.requests[request] += seconds / len(computing)
        self.now += seconds + elsewhere
        self.cpu += seconds * bool(computing) + elsewhere
        self.pile_up.handle(Sample(self.now, waited, self.cpu, dict(self.requests)))
        return self.pile_up.rivals


@pytest.fixture
def interpreter():
    interpreter = Interpreter()
    interpreter.start(CROWD)
    interpreter.run([], waited=0)
    return interpreter


def test_a_crowd_that_begins_to_compute_runs_in_turn_until_one_is_left(interpreter):
    assert interpreter.run(CROWD) == set(CROWD)

    for request in CROWD[:-2]:
        interpreter.finish([request])
        assert interpreter.run([request + 1], seconds=LONG_INTERVAL) == set(interpreter.requests)
    interpreter.finish([CROWD[-2]])
    assert not interpreter.run([CROWD[-1]])


def test_those_that_come_later_count_too(interpreter):
    later = range(41, 121)
    interpreter.start(later)

    assert not interpreter.run([*CROWD, *later], seconds=2)
    assert len(interpreter.run([*CROWD, *later], seconds=2)) == 120


def test_a_few_are_no_pile_up():
    interpreter = Interpreter()
    interpreter.start(range(1, 9))

    assert not any(interpreter.run(range(1, 9)) for _ in range(10))


def test_sleepers_beside_a_hog_are_no_pile_up(interpreter):
    assert not any(interpreter.run([1]) for _ in range(10))


def test_a_crowd_is_not_made_to_wait_for_a_busy_thread_of_the_app(interpreter):
    assert not any(interpreter.run(CROWD, elsewhere=0.5) for _ in range(10))


def test_a_majority_that_waits_is_not_held_up_for_those_that_compute(interpreter):
    interpreter.start(range(41, 101))

    assert not any(interpreter.run(CROWD) for _ in range(10))


def test_requests_that_keep_finishing_are_no_pile_up(interpreter):
    for first in range(1, 200, 10):
        interpreter.finish(range(first, first + 10))
        interpreter.start(range(first + 40, first + 50))
        assert not interpreter.run(list(interpreter.requests))


def test_long_streams_that_leave_the_gil_free_are_no_pile_up(interpreter):
    assert not any(interpreter.run(CROWD, waited=0.001) for _ in range(10))
    assert not interpreter.run(CROWD, seconds=0.05)


def test_long_turns_end_when_the_rivals_wait_again(interpreter):
    assert interpreter.run(CROWD)

    assert not interpreter.run([], waited=0.001)


def test_requests_that_never_end_are_tried_only_once(interpreter):
    assert interpreter.run(CROWD)

    assert not interpreter.run([1, 2], seconds=2 * LONG_INTERVAL)
    assert not any(interpreter.run(CROWD) for _ in range(10))
