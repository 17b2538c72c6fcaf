"""The search and the naming of the bottleneck, against a model of a server in virtual time."""

import random

import pytest

from forebay._capacity.bottleneck import find_bottleneck
from forebay._capacity.findings import name_bottleneck
from forebay._capacity.lone import LoneTimes
from forebay._capacity.search import Search
from forebay._capacity.step import Failure, Load, Part, Sample, Step, Use
from forebay._capacity.wording import describe_step
from tests.capacity.model import Model

HOGS = {"other_cores": 1, "was_busy": True}


def search_model(places, service, objective, seconds, refuses=False, alter=lambda _, step: step):
    model = Model(places, [(1, service)], objective, "refuse" if refuses else "fifo")
    return model.search(seconds, alter)


def new_search(latency, objective, seconds):
    return Search(LoneTimes([1], {0: latency}), objective, seconds)


def step_of(load, due, in_time, served, latency=0.1, mean=None, **fields):
    return Step(load, [Part(1, latency, due, in_time, served, mean)], **fields)


def spoilt(step, served=None, **fields):
    """None of its replies is in time, and `served` is the share that came at all."""
    parts = [
        it._replace(in_time=0, served=int(served * it.due) if served else it.served)
        for it in step.parts
    ]
    return step._replace(parts=parts, **fields)


@pytest.mark.parametrize("seed", range(40))
def test_it_finds_a_known_capacity(seed):
    choose = random.Random(seed).choice
    places, service = choose([1, 2, 3, 8, 30]), choose([0.005, 0.02, 0.05, 0.1, 0.2])
    objective, seconds = choose([0.25, 1, 5]), choose([20, 60])

    search = search_model(places, service, objective, seconds, refuses=choose([False, True]))

    assert search.capacity == pytest.approx(places / service, rel=0.12)
    assert search.failed_above_best


@pytest.mark.parametrize("places", [1, 4, 10, 20, 50])
@pytest.mark.parametrize(("service", "seconds"), [(0.1, 4), (0.5, 13), (1, 27), (2, 55)])
def test_few_steps_are_enough_for_a_slow_app(places, service, seconds):
    search = search_model(places, service, 2 * service, seconds)

    assert search.capacity == pytest.approx(places / service, rel=0.15)


@pytest.mark.parametrize("refuses", [False, True])
@pytest.mark.parametrize("places", [3, 20, 50])
def test_an_answer_that_may_be_far_too_low_is_not_called_settled(places, refuses):
    searches = [search_model(places, 0.5, 1, seconds, refuses) for seconds in range(2, 60)]

    assert min(it.capacity for it in searches if it.is_settled) >= 0.85 * places / 0.5


@pytest.mark.parametrize("places", [2, 3, 5, 8, 13])
@pytest.mark.parametrize("share", [0.1, 0.25, 0.5])
def test_it_finds_the_limit_of_a_mix_in_which_one_route_is_full(share, places):
    mix = [(round(20 * share), 0.2), (round(20 * (1 - share)), 0)]

    search = Model(places, mix, 0.5, "first").search(40)

    assert search.capacity == pytest.approx(places / 0.2 / share, rel=0.15)


@pytest.mark.parametrize("order", ["fifo", "fair", "first"])
@pytest.mark.parametrize("places", [3, 8, 20, 50])
@pytest.mark.parametrize(
    ("mix", "objective", "seconds"),
    [
        ([(1, 0.8), (1, 0.001)], 1, 30),
        ([(1, 0.8), (9, 0.05)], 2, 40),
        ([(1, 0.05), (1, 0.8)], 1, 40),
        ([(1, 0.5), (3, 0.1), (6, 0.02)], 1, 40),
        ([(1, 3), (4, 0.02)], 5, 60),
        ([(1, 3), (4, 0.02)], 5, 100),
    ],
)
def test_it_finds_the_limit_of_fast_and_slow_routes(mix, objective, seconds, places, order):
    model = Model(places, mix, objective, order)

    assert model.search(seconds).capacity == pytest.approx(model.capacity, rel=0.15)


@pytest.mark.parametrize("order", ["fifo", "fair"])
@pytest.mark.parametrize("places", [3, 8, 20, 50])
@pytest.mark.parametrize("mix", [[(1, 3), (199, 0.02)], [(1, 2), (99, 0.05)]])
def test_a_rare_route_may_miss_the_objective_but_takes_its_places(mix, places, order):
    model = Model(places, mix, 0.25, order)

    assert model.search(60).capacity == pytest.approx(model.capacity, rel=0.15)


@pytest.mark.parametrize(("places", "seconds"), [(3, 180), (8, 60)])
def test_a_rare_slow_route_with_a_cap_of_its_own_sets_the_limit(places, seconds):
    """A step must hold about twenty of its requests, or one more or less is too much."""
    model = Model(places, [(1, 2), (99, 0.05)], 0.25, "first")

    def fill_the_cores(_, step):
        return spoilt(step, 2000 / step.load.rate) if step.load.rate > 2000 else step

    assert model.search(seconds, fill_the_cores).capacity == pytest.approx(model.capacity, rel=0.15)


@pytest.mark.parametrize("slow", [0.3, 0.8, 3])
def test_a_slow_route_is_no_limit_to_a_server_with_room(slow):
    search = Model(20_000, [(1, slow), (1, 0.001)], 2 * slow).search(15 * slow)

    assert all(step.is_met for step in search.steps)
    assert name_bottleneck(search, 2 * slow) == "none"


def test_slow_routes_that_are_each_rare_can_be_too_slow_together():
    lone = [LoneTimes([common, 1, 1], {0: 0.01, 1: 2, 2: 2}) for common in (197, 198)]

    assert [it.can_meet(0.25) for it in lone] == [False, True]


def test_a_short_step_in_which_the_pool_grew_names_no_bottleneck():
    search = new_search(0.1, 1, 6)
    search.steps += [
        step_of(Load(100, 0.2, 1, False), 100, 100, 100, samples=[Sample(0, 1, 10, 0)]),
        step_of(Load(400, 0.2, 1, False), 400, 300, 300, samples=[Sample(1, 1, 40, 0)]),
    ]

    assert name_bottleneck(search, 1) == "none"


def test_lucky_short_steps_do_not_hide_a_slow_tail():
    search, seconds = new_search(0.03, 0.25, 15), 15
    while load := search.next_load(seconds):
        due = round(load.rate * load.seconds)
        search.steps.append(
            step_of(load, due, due - (due > 30) - load.is_held, due, 0.03, p50=0.03)
        )
        seconds -= load.warm_up + load.seconds + 0.3

    assert search.capacity == 0


def test_the_usual_latency_is_the_mean_under_light_load():
    search = new_search(0.02, 1, 60)
    for rate, mean in [(99, 0.05), (200, 0.4)]:
        search.steps.append(step_of(Load(rate, 0.2, 1, False), rate, rate, rate, mean=mean))

    assert search.usual_latency == pytest.approx(0.05, rel=0.01)


@pytest.mark.parametrize(
    ("rate", "others", "most_late", "is_needless"),
    [(40, 4, 0, True), (90, 0, 0, True), (90, 9, 0, False), (40, 20, 0, False), (40, 0, 1, False)],
)
def test_an_error_is_judged_by_the_load_that_is_met_later(rate, others, most_late, is_needless):
    search, failure = new_search(0.1, 0.25, 60), Failure(0, 500, "", others)
    failed = step_of(
        Load(rate, 0.2, 1, False), rate, 0, 0, first_error=failure, most_late=most_late
    )
    search.steps += [failed, step_of(Load(100, 0.2, 1, True), 100, 100, 100)]

    assert (search.find_needless_error() is failure) == is_needless


@pytest.mark.parametrize("hiccup_at", range(12))
def test_one_spoilt_step_does_not_decide_the_answer(hiccup_at):
    def spoil(number, step):
        return spoilt(step) if number == hiccup_at else step

    search = search_model(10, 0.05, 0.25, 60, alter=spoil)

    assert search.capacity == pytest.approx(200, rel=0.12)


@pytest.mark.parametrize("refuses", [False, True])
@pytest.mark.parametrize("first", range(2, 8))
def test_steps_that_a_spell_of_stalls_spoilt_set_no_limit(first, refuses):
    def spoil(number, step):
        if not first <= number < first + 2:
            return step
        return spoilt(step, 0.5, was_cut_short=refuses, most_late=0.2)

    search = search_model(10, 0.05, 0.25, 60, refuses, spoil)

    assert search.capacity == pytest.approx(200, rel=0.12)
    assert search.is_settled


@pytest.mark.parametrize("refuses", [False, True])
@pytest.mark.parametrize("places", [3, 10, 30])
def test_a_limit_stands_though_overload_itself_stalls_the_generator(places, refuses):
    def stall(_, step):
        return step._replace(most_late=0.2 * (step.load.rate > places / 0.05))

    search = search_model(places, 0.05, 0.25, 20, refuses, stall)

    assert search.capacity == pytest.approx(places / 0.05, rel=0.12)
    assert search.is_settled


@pytest.mark.parametrize(("threads", "is_settled"), [(150, True), (400, False)])
def test_a_short_step_shows_the_limit_only_if_the_pool_held_still(threads, is_settled):
    search = new_search(0.1, 1, 6)
    before, after = Sample(0, 1, 150, 0), Sample(1, 1, threads, 0)
    search.steps += [
        step_of(Load(1000, 0.1, 0.3, False), 300, 300, 300, samples=[before]),
        step_of(Load(4000, 0.1, 0.3, False), 1200, 1200, 600, samples=[after]),
        step_of(Load(1940, 0.2, 1, True), 1940, 1940, 1940, samples=[after]),
    ]

    assert (search.capacity, search.is_settled) == (1940, is_settled)


def test_short_steps_alone_do_not_end_the_search():
    def spoil(_, step):
        is_cold = not step.load.is_held and step.load.rate > 100
        return spoilt(step, 0.9) if is_cold else step

    search = search_model(10, 0.05, 0.25, 60, alter=spoil)

    assert search.capacity == pytest.approx(200, rel=0.12)


def test_without_the_time_to_reach_a_limit_it_claims_none():
    search = search_model(1000, 0.2, 0.25, 3)

    assert 0 < search.capacity < 5000
    assert find_bottleneck(search.failed_above_best, search.capacity, 0.2, 0.25) == "none"


@pytest.mark.parametrize(
    ("expected", "sample", "step"),
    [
        ("cpu", {"workers": 2, "queued": 9}, {"server": Use(1.9, 0.1)}),
        ("cpu", {"workers": 2, "queued": 9, "nearest_limit": "cpu"}, {"server": Use(0.9, 1.0)}),
        ("downstream", {"workers": 2, "queued": 9}, {"server": Use(0.5, 1.4)}),
        ("cpu", {"workers": 2, "queued": 9}, {"server": Use(0.5, 1.4), "served": 20}),
        ("workers", {"queued": 9}, {"server": Use(1.0)}),
        ("memory", {"queued": 9, "cause": "memory"}, {"server": Use(1.0)}),
        ("threads", {"queued": 9}, {}),
        ("max_concurrency", {"queued": 9, "cause": "max_concurrency"}, {}),
        ("front", {"cause": "front"}, {"server": Use(1.2)}),
        ("event_loop", {"running": 30, "nearest_limit": "event_loop"}, {}),
        ("downstream", {"running": 30, "nearest_limit": "cpu"}, {}),
        ("downstream", {"running": 30, "queued": 9, "cause": "threads"}, {}),
        ("downstream", {}, {"first_error": Failure(0, 500, "", 10), "was_cut_short": True}),
        ("threads", {"queued": 9}, {"first_error": Failure(0, 503, "", 10), "was_cut_short": True}),
        ("threads", {"queued": 9}, {"first_error": Failure(0, 500, "", 10)}),
        ("generator", {}, {"unsent": 60}),
        ("downstream", {}, {"server": Use(0.4, 2), "was_cut_short": True}),
        ("max_concurrency", {"queued": 9, "cause": "max_concurrency"}, {"server": Use(0.4, 2)}),
        ("latency", {}, {"served": 260}),
        ("generator", {}, {"server": Use(0.9), "generator": Use(0.8, 0.2)}),
        ("generator", {}, {"in_time": 200, "unsent": 60}),
        ("unknown", {"cores": 0}, {}),
        ("unknown", {}, {}),
        ("other_programs", {"workers": 2, "queued": 9}, {**HOGS, "server": Use(0.9, 3)}),
        ("other_programs", {"queued": 9, "cause": "workers"}, {**HOGS, "server": Use(0.4, 0.6)}),
        ("other_programs", {}, {**HOGS, "server": Use(0.4), "generator": Use(0.4, 0.6)}),
        ("threads", {"queued": 9}, {**HOGS, "server": Use(0.2, 1.8)}),
        ("threads", {"queued": 9}, {**HOGS, "generator": Use(0.1, 0.9)}),
        ("workers", {"queued": 9, "cause": "workers"}, {**HOGS, "server": Use(0.95, 0.05)}),
        ("downstream", {"running": 30, "cause": "downstream"}, {**HOGS, "server": Use(0.1, 1)}),
        ("downstream", {"workers": 2, "queued": 9}, {"other_cores": 1.5, "server": Use(0.5, 1.4)}),
    ],
)
def test_bottleneck(monkeypatch, expected, sample, step):
    monkeypatch.setattr("forebay._native.cpu_budget", lambda: 2)
    seen = Sample(0, 1, 10, 0, running=10, cores=2, nearest_limit="threads")._replace(**sample)
    fields = {"in_time": 50, "served": 200, "server": Use(0.1), "samples": [seen], **step}
    was_busy = fields.pop("was_busy", False)
    missed = step_of(Load(130, 0.5, 2, True), 260, **fields)

    assert find_bottleneck([missed], 100, 0.1, 0.25, was_busy) == expected


def test_a_step_whose_queue_grew_gives_the_answer_but_not_its_latency():
    search = new_search(0.8, 1.5, 25)
    calm = step_of(Load(24, 1, 0.8, False), 20, 20, 20, 0.8, 0.8, p99=0.805)
    over = step_of(Load(31, 1, 0.8, False), 25, 25, 20, 0.8, 1.05, p99=1.15)
    search.steps += [calm, over]

    assert search.capacity == pytest.approx(31 * 21 / 25)
    assert search.best_within_capacity is calm
    assert [describe_step(it) for it in search.steps] == [
        "24/s for 0.8 s: met, p99 805 ms",
        "31/s for 0.8 s: missed, p99 1.15 s, queue growing",
    ]
