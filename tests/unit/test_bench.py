"""The benchmark's parsing, ordering and judging, and its database, without any load."""

import socket
import time

import pytest

from bench import delay_proxy, footprint, load, options, tables, turns, wrk
from bench.apps.schema import reset, schema
from bench.catalogue import SECTIONS
from bench.errors import BenchError
from bench.real_site import section as real_site
from bench.result import Result
from bench.speed import MIN_RATIOS

WRK_OUTPUT = """Running 2s test @ http://127.0.0.1:8000/
Requests/sec:  25000.00
{"requests": 50000, "duration_us": 2000000, "p50_us": 80, "p99_us": 900,\
 "socket_errors": 2, "bad_statuses": 3}
"""


def at_rates(*rates, failures=0):
    return [turns.Turn(rate, seconds=1, cpu_seconds=0.5, failures=failures) for rate in rates]


def steps(*arguments):
    return list(options.parse(arguments).plan.steps())


def servers(*arguments):
    return [server.name for step in steps(*arguments) for server in step.servers]


def test_wrk_totals_are_read_from_its_output():
    totals = wrk.parse(WRK_OUTPUT)

    assert (totals.requests, totals.p50_us, totals.p99_us, totals.failures) == (50000, 80, 900, 5)


@pytest.mark.parametrize("output", ["unable to connect", WRK_OUTPUT.replace("50000", "0")])
def test_wrk_run_without_a_reply_fails_the_run(output):
    with pytest.raises(BenchError, match="no request"):
        wrk.parse(output)


def test_each_round_of_turns_starts_with_another_server():
    assert "".join(turns.rotate("abc", rounds=4)) == "abc" + "bca" + "cab" + "abc"


def test_ratio_is_that_of_the_rates_beside_it_and_is_held_against_each_peers_mark():
    taken = {
        "forebay": at_rates(90, 100, 300),
        "granian": at_rates(100, 200, 300),
        "bjoern": at_rates(100, 200, 300),
        "gunicorn": at_rates(10, 10, 10, failures=1),
    }

    ours, granian, *_ = turns.compare(taken, {"granian": 0.9, "bjoern": 0.8})

    assert (ours.figures["Req/s"], granian.figures["Ratio"]) == ("163", "0.82 (0.70 to 0.95)")
    assert (granian.figures["Req/s"], granian.figures["CPU µs"]) == ("200", "2,500.0")
    assert ours.score / granian.score == pytest.approx(490 / 600)
    assert ours.marks == {"0.9 x granian": False, "0.8 x bjoern": True, "errors": True}
    assert (ours.figures["Spread"], granian.verdict) == ("210%", "")


@pytest.mark.parametrize("failing", ["forebay", "granian"])
def test_one_failed_request_on_either_side_misses_the_mark(failing):
    taken = {"forebay": at_rates(100), "granian": at_rates(10), "bjoern": at_rates(10)}
    taken[failing] = at_rates(taken[failing][0].amount, failures=1)

    assert turns.compare(taken, MIN_RATIOS["wsgi"])[0].verdict == "**missed** (errors)"


@pytest.mark.parametrize(("worst", "verdict"), [(15.9, "met"), (16, "**missed** (memory)")])
def test_a_download_is_judged_by_its_worst_round(worst, verdict):
    taken = [turns.Turn(1024, 2, 1, 0, growth_mb) for growth_mb in (1, worst, 1)]

    ours, peer = turns.compare({"forebay": taken, "nginx": taken}, {})

    assert (ours.figures["MB/s"], ours.verdict, peer.verdict) == ("512", verdict, "")


def test_footprint_is_judged_for_forebay_alone():
    readings = {
        "forebay": [footprint.Reading(50, 21, 250, failures=0)],
        "gunicorn": [footprint.Reading(60, None, 750, failures=0)],
    }

    ours, peer = footprint.judge(readings, "wsgi")

    assert (ours.verdict, peer.verdict) == ("**missed** (KB each)", "")
    assert ours.figures["Start-up ms"] == "250.0 (250.0 to 250.0)"
    assert peer.figures["KB each"] == "no keep-alive"


def test_asgi_footprint_is_also_held_against_a_peer_for_each_figure():
    readings = {
        "forebay": [footprint.Reading(40, 5, 250, failures=0)],
        "granian": [footprint.Reading(30, 1, 200, failures=0)],
        "uvicorn": [footprint.Reading(30, 9, 300, failures=0)],
    }

    assert footprint.judge(readings, "asgi")[0].missed == ["Start-up ms, granian"]


def test_real_site_is_held_against_the_fastest_peer_alone():
    def reading(rate, p99, pss_mb):
        return real_site.Reading("", at_rates(rate), {0.3: (1, 20), 0.7: (1, p99)}, pss_mb, 0)

    ours, gunicorn, _ = real_site.judge(
        {
            "forebay": reading(106, p99=31, pss_mb=170),
            "gunicorn": reading(100, p99=30, pss_mb=180),
            "granian": reading(90, p99=40, pss_mb=100),
        }
    )

    assert (ours.missed, gunicorn.verdict) == (["p99 at 70%"], "")
    assert gunicorn.figures["Ratio"].startswith("1.06")


def test_rounds_rotate_the_servers_that_can_run_the_app():
    order = servers("--sections=isolation", "--apps=asgi", "--rounds=2")

    assert order == ["forebay", "granian-workers", "granian-workers", "forebay"]


def test_any_peer_runs_any_workload_when_it_is_named():
    for section in ("overhead", "cpu", "memory", "blocking", "database", "isolation", "overload"):
        chosen = servers(f"--sections={section}", "--servers=apache-daemon,uvicorn,nginx")

        assert set(chosen) == {"apache-daemon", "uvicorn"}


def test_the_study_has_36_cells_each_with_a_peer_for_its_views():
    cells = [(s.case_name, s.app, s.servers[0].name) for s in steps("--sections=database")]
    ours = {(case, app) for case, app, server in cells if server == "forebay"}
    kinds = {"wsgi": "gunicorn", "asgi": "uvicorn"}

    assert len(ours) == 36
    assert {(case, app) for case, app, server in cells if server.startswith(kinds[app])} == ours


def test_no_two_cells_share_a_file():
    names = [step.name for step in steps("--sections=all", "--cases=all", "--rounds=2")]

    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    "arguments",
    [
        ["--apps=flsk"],
        ["--rounds=0"],
        ["--apps=asgi", "--servers=bjoern"],
        ["--sections=cpu", "--cases=5x-1s"],
        ["--sections=chaos", "--servers=granian"],
    ],
)
def test_selection_that_cannot_be_measured_is_a_usage_error(arguments):
    with pytest.raises(SystemExit) as stopped:
        options.parse(arguments)

    assert stopped.value.code == 2


def second(successes=0, refused=0, left=0, unsent=0):
    return {
        "begun": successes + refused + left + unsent,
        "successes": successes,
        "statuses": {"200": successes, "503": refused},
        "left": left,
        "connection_errors": 0,
        "unsent": unsent,
        "most_late_ms": 1.0,
    }


def sized(server, score, case="", unsent=0, **met):
    report = load.Report({"streams": [{"total": second(unsent=unsent)}]})
    return Result(score, {}, met, [report], server=server, case=case, app="wsgi")


def test_a_window_counts_only_its_own_seconds_even_past_the_last_event():
    stream = load.Stream({"seconds": [second(refused=50), second(6, refused=1), second(2, left=1)]})

    settled = stream.during(1, 5)

    assert (settled.successes, settled.failures, settled.failed_share) == (8, 2, 0.2)


@pytest.mark.parametrize(
    ("section", "case", "ratio", "peer"),
    [("cpu", "4-clients", "0.50", "uwsgi"), ("isolation", "flood", "2.00", "granian")],
)
def test_forebay_is_compared_with_the_best_peer_that_has_a_figure(section, case, ratio, peer):
    scores = {"granian": 5, "forebay": 10, "uwsgi": 20, "gunicorn": None}
    results = [sized(server, score, case) for server, score in scores.items()]

    ours, *_ = tables.judge(SECTIONS[section], results)

    assert ours.figures == {"Ratio": ratio, "Best peer": peer}


@pytest.mark.parametrize(
    ("ours", "best", "verdict"),
    [(90, 100, "met"), (89, 100, "**missed** (ratio)"), (80, 0, "**not judged**")],
)
def test_the_study_needs_nine_tenths_of_the_best_peer(ours, best, verdict):
    scores = {"forebay": ours, "gunicorn-sync": best / 2, "gunicorn-threads": best}
    results = [sized(name, score, "io_read-0ms-100", errors=True) for name, score in scores.items()]

    assert tables.judge(SECTIONS["database"], results)[0].verdict.startswith(verdict)


def test_sizing_verdict_names_what_was_missed_and_needs_the_whole_load():
    assert sized("forebay", 1, rate=True).verdict == "met"
    assert sized("forebay", 1, rate=True, errors=False).verdict == "**missed** (errors)"
    assert sized("forebay", 1, unsent=1, rate=True).verdict.startswith("**not judged**")


def test_peers_run_one_sizing_case_unless_they_are_named():
    chosen = [(step.case_name, step.servers[0].name) for step in steps("--sections=overload")]

    assert {case for case, server in chosen if server != "forebay"} == {"5x-1s"}
    assert servers("--cases=2x-10s,closed-800", "--skip=2x-10s", "--servers=uwsgi") == ["uwsgi"]


@pytest.mark.parametrize("arguments", [[], ["--sections=sizing,resilience", "--cases=all"]])
def test_soaks_run_only_when_named(arguments):
    assert not {"steady", "chaos"} & set(options.parse(arguments).plan.sections)


def test_proxy_delays_data_and_the_close_that_follows_it():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        delay_proxy.start(listener.getsockname()[1], 0.1) as port,
        socket.create_connection(("127.0.0.1", port)) as client,
    ):
        began = time.monotonic()
        client.sendall(b"ping")
        with listener.accept()[0] as upstream:
            upstream.sendall(upstream.recv(4, socket.MSG_WAITALL) + b" pong")

        assert client.recv(99, socket.MSG_WAITALL) == b"ping pong"
        assert time.monotonic() - began > 0.09


def test_postgres_keeps_its_table_through_a_change_of_limit_and_stops_afterwards(start_postgres):
    with start_postgres(max_connections=10) as database:
        database.execute(schema(rows=30) + "INSERT INTO bench_row (name) VALUES ('new')")
        database.restart(max_connections=12)
        database.execute(reset(rows=30))

        assert database.execute("SELECT count(*) FROM bench_row") == "30"
        assert database.execute("SHOW max_connections") == "12"

    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", database.port))
