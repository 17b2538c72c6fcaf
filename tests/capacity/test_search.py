"""The search and the naming of the bottleneck, against a model of a server in virtual time."""

import heapq
import math
import random

import pytest

from forebay._capacity.bottleneck import find_bottleneck
from forebay._capacity.search import Search
from forebay._capacity.step import Failure, Load, Sample, Step, Use


def run_model(load, places, service, objective, refuses):
    """Return the step and how long it took, for so many requests at once of one length."""
    free, end = [0.0] * places, load.warm_up + load.seconds
    due = in_time = served = errors = waited = 0
    for arrival in (n / load.rate for n in range(math.ceil(end * load.rate))):
        is_judged = arrival >= load.warm_up
        due += is_judged
        if refuses and free[0] > arrival:
            errors += 1
            continue
        done = max(free[0], arrival) + service
        heapq.heapreplace(free, done)
        in_time += is_judged and done - arrival <= objective
        waited += is_judged * (done - arrival)
        served += load.warm_up <= done < end
    step = Step(
        load, due, in_time, served, waited / max(due, 1), was_cut_short=errors > 2 + due / 100
    )
    return step, min(max(end, *free), end + max(1.1 * objective, 1) + service)


def search_model(places, service, objective, seconds, refuses=False, alter=lambda _, step: step):
    search = Search(service, objective, seconds)
    while load := search.next_load(seconds):
        assert load.warm_up + load.seconds <= seconds
        step, took = run_model(load, places, service, objective, refuses)
        search.steps.append(alter(len(search.steps), step))
        seconds -= took
    return search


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
    search, seconds = Search(0.2 * share, 0.5, 40, share), 40
    while load := search.next_load(seconds):
        heavy, took = run_model(load._replace(rate=load.rate * share), places, 0.2, 0.5, False)
        light = round(load.rate * load.seconds * (1 - share))
        search.steps.append(Step(load, *(count + light for count in heavy[1:4])))
        seconds -= took

    assert search.capacity == pytest.approx(places / 0.2 / share, rel=0.15)


def test_lucky_short_steps_do_not_hide_a_slow_tail():
    search, seconds = Search(0.03, 0.25, 15), 15
    while load := search.next_load(seconds):
        due = round(load.rate * load.seconds)
        search.steps.append(Step(load, due, due - (due > 30) - load.is_held, due, p50=0.03))
        seconds -= load.warm_up + load.seconds + 0.3

    assert search.capacity == 0


def test_the_usual_latency_is_the_mean_under_light_load():
    search = Search(0.02, 1, 60)
    for rate, mean in [(99, 0.05), (200, 0.4)]:
        search.steps.append(Step(Load(rate, 0, 1, False), rate, rate, rate, mean=mean))

    assert search.usual_latency == pytest.approx(0.05, rel=0.01)


@pytest.mark.parametrize(
    ("rate", "others", "most_late", "is_needless"),
    [(40, 4, 0, True), (90, 0, 0, True), (90, 9, 0, False), (40, 20, 0, False), (40, 0, 1, False)],
)
def test_an_error_is_judged_by_the_load_that_is_met_later(rate, others, most_late, is_needless):
    search, failure = Search(0.1, 0.25, 60), Failure(0, 500, "", others)
    failed = Step(Load(rate, 0, 1, False), rate, 0, 0, first_error=failure, most_late=most_late)
    search.steps += [failed, Step(Load(100, 0, 1, True), 100, 100, 100)]

    assert (search.find_needless_error() is failure) == is_needless


@pytest.mark.parametrize("hiccup_at", range(12))
def test_one_spoilt_step_does_not_decide_the_answer(hiccup_at):
    def spoil(number, step):
        return step._replace(in_time=0) if number == hiccup_at else step

    search = search_model(10, 0.05, 0.25, 60, alter=spoil)

    assert search.capacity == pytest.approx(200, rel=0.12)


@pytest.mark.parametrize("refuses", [False, True])
@pytest.mark.parametrize("first", range(2, 8))
def test_steps_that_a_spell_of_stalls_spoilt_set_no_limit(first, refuses):
    def spoil(number, step):
        if not first <= number < first + 2:
            return step
        return step._replace(in_time=0, served=step.due // 2, was_cut_short=refuses, most_late=0.2)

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
    search = Search(0.1, 1, 6)
    before, after = Sample(0, 1, 150, 0), Sample(1, 1, threads, 0)
    search.steps += [
        Step(Load(1000, 0.1, 0.3, False), 300, 300, 300, samples=[before]),
        Step(Load(4000, 0.1, 0.3, False), 1200, 1200, 600, samples=[after]),
        Step(Load(1940, 0.2, 1, True), 1940, 1940, 1940, samples=[after]),
    ]

    assert (search.capacity, search.is_settled) == (1940, is_settled)


def test_short_steps_alone_do_not_end_the_search():
    def spoil(_, step):
        is_cold = not step.load.is_held and step.load.rate > 100
        return step._replace(in_time=0, served=int(0.9 * step.due)) if is_cold else step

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
    ],
)
def test_bottleneck(monkeypatch, expected, sample, step):
    monkeypatch.setattr("forebay._native.cpu_budget", lambda: 2)
    seen = Sample(0, 1, 10, 0, running=10, cores=2, nearest_limit="threads")._replace(**sample)
    missed = Step(Load(130, 0.5, 2, True), 260, 50, 200, server=Use(0.1), samples=[seen])

    assert find_bottleneck([missed._replace(**step)], 100, 0.1, 0.25) == expected
