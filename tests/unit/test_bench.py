"""The benchmark's parsing, ordering and judging, and its database, without any load."""

import socket
import time

import pytest

from bench import delay_proxy, load, marks, options, postgres, process_tree, sizing, tables, wrk
from bench.apps.schema import schema
from bench.errors import BenchError
from bench.footprint import FootprintCase, FootprintSample
from bench.sizing.case import SizingCase, SizingSample
from bench.sizing.section import Result
from bench.speed import SpeedCase, SpeedSample

WRK_OUTPUT = """Running 2s test @ http://127.0.0.1:8000/
Requests/sec:  25000.00
{"requests": 50000, "duration_us": 2000000, "p50_us": 80, "p99_us": 900,\
 "socket_errors": 2, "bad_statuses": 3}
"""


def speeds(server, *rates, section="throughput", socket_errors=0, bad_statuses=0):
    case = SpeedCase(section, "wsgi", connections=64, seconds=1)
    return [
        SpeedSample(case, server, wrk.Totals(rate, 10**6, 1, 2, socket_errors, bad_statuses), 0.5)
        for rate in rates
    ]


def rows_by_server(table):
    heading, _, *body = (
        [cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()
    )
    rows = [dict(zip(heading, cells, strict=True)) for cells in body]
    return {row["Server"]: row for row in rows}


def test_wrk_totals_are_read_from_its_output():
    totals = wrk.parse(WRK_OUTPUT)

    assert (totals.requests, totals.p50_us, totals.p99_us, totals.failures) == (50000, 80, 900, 5)


@pytest.mark.parametrize("output", ["unable to connect", WRK_OUTPUT.replace("50000", "0")])
def test_wrk_run_without_a_reply_fails_the_run(output):
    with pytest.raises(BenchError, match="no request"):
        wrk.parse(output)


def test_stat_counts_reaped_children_whatever_the_process_is_called():
    stat = process_tree.parse_stat("12 (a) b (c) S 7 12 12 0 -1 0 9 9 9 9 100 20 3 4 20 0 1")

    assert stat == process_tree.Stat(parent=7, cpu_ticks=127)


def test_pss_is_not_confused_with_its_parts():
    rollup = "Rss:  900 kB\nPss:  486 kB\nPss_Anon:  112 kB\nSwapPss:  7 kB\n"

    assert process_tree.parse_pss_kb(rollup) == 486


def test_median_rates_are_judged_against_each_peers_mark():
    samples = speeds("forebay", 1300, 650, 1950) + speeds("granian", 1000, 1000, 10)
    samples += speeds("bjoern", 2000) + speeds("gunicorn", 100)

    rows = rows_by_server(tables.speed_table(samples))

    assert (rows["forebay"]["Req/s"], rows["forebay"]["Spread"]) == ("1,300", "100%")
    assert (rows["granian"]["Ratio"], rows["granian"]["Mark"]) == ("1.300", "≥ 1.3 met")
    assert (rows["bjoern"]["Ratio"], rows["bjoern"]["Mark"]) == ("0.650", "≥ 0.9 **missed**")
    assert (rows["gunicorn"]["Ratio"], rows["gunicorn"]["Mark"]) == ("13.000", "")
    assert rows["bjoern"]["CPU µs"] == "250.0"


@pytest.mark.parametrize("failure", ["socket_errors", "bad_statuses"])
@pytest.mark.parametrize("failing", ["forebay", "granian"])
def test_one_failed_request_on_either_side_misses_the_mark(failing, failure):
    samples = {"forebay": speeds("forebay", 9000, 9000), "granian": speeds("granian", 10, 10)}
    samples[failing] += speeds(failing, 100, **{failure: 1})

    assert marks.compare(samples, "granian").verdict(1.3) == "**missed** (errors)"


def test_only_throughput_has_marks():
    samples = speeds("forebay", 10, section="post") + speeds("granian", 5, section="post")

    assert "Mark" not in rows_by_server(tables.speed_table(samples))["granian"]


def test_footprint_is_judged_for_forebay_alone():
    case = FootprintCase("wsgi", connections=10_000)
    samples = [
        FootprintSample(case, "forebay", 50, 21, startup_ms=400, import_ms=150, failures=0),
        FootprintSample(case, "gunicorn", 60, None, startup_ms=900, import_ms=150, failures=0),
    ]

    rows = rows_by_server(tables.footprint_table(samples))

    assert rows["forebay"]["PSS, MB"].endswith("≤ 50 met")
    assert rows["forebay"]["KB each"].endswith("≤ 20 **missed**")
    assert rows["forebay"]["Start-up over import, ms"] == "250.0 (250.0 to 250.0), ≤ 300 met"
    assert rows["gunicorn"]["PSS, MB"] == "60.0 (60.0 to 60.0)"
    assert rows["gunicorn"]["KB each"] == "no keep-alive"


def test_rounds_rotate_the_servers_that_can_run_the_app():
    plan = options.parse(["--sections=latency", "--apps=asgi", "--rounds=2"])

    order = [server for _, server in plan.steps()]

    assert order == ["forebay", "granian", "uvicorn", "granian", "uvicorn", "forebay"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--apps=flsk"],
        ["--rounds=0"],
        ["--connections=64,x"],
        ["--apps=asgi", "--servers=bjoern"],
        ["--sections=cpu", "--cases=5x-1s"],
        ["--sections=steady", "--servers=granian"],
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


def sized(server, score, unsent=0, **met):
    report = load.Report({"streams": [{"total": second(unsent=unsent)}]})
    return SizingSample(
        SizingCase("", "case", "wsgi", None), server, Result(score, {}, met, [report])
    )


def test_a_window_counts_only_its_own_seconds_even_past_the_last_event():
    stream = load.Stream({"seconds": [second(refused=50), second(6, refused=1), second(2, left=1)]})

    settled = stream.during(1, 5)

    assert (settled.successes, settled.failures, settled.failed_share) == (8, 2, 0.2)


@pytest.mark.parametrize(
    ("section", "ratio"), [("cpu", "0.50 of uwsgi"), ("isolation", "2.00 of granian")]
)
def test_forebay_is_compared_with_the_best_peer_that_has_a_figure(section, ratio):
    scores = {"forebay": 10, "granian": 5, "uwsgi": 20, "gunicorn": None}
    samples = [sized(server, score) for server, score in scores.items()]

    rows = rows_by_server(tables.sizing_table(sizing.SECTIONS[section], samples))

    assert rows["forebay"]["Ratio"] == ratio


def test_sizing_verdict_names_what_was_missed_and_needs_the_whole_load():
    assert sized("forebay", 1, rate=True).verdict == "met"
    assert sized("forebay", 1, rate=True, errors=False).verdict == "**missed** (errors)"
    assert sized("forebay", 1, unsent=1, rate=True).verdict.startswith("**not judged**")


def test_peers_run_one_sizing_case_unless_cases_are_named():
    def peer_cases(*arguments):
        plan = options.parse(["--sections=overload", "--servers=uwsgi", *arguments])
        return [case.name for case, _ in plan.steps()]

    assert peer_cases() == ["5x-1s"]
    assert peer_cases("--cases=2x-10s,closed-800") == ["2x-10s", "closed-800"]
    assert peer_cases("--cases=2x-10s,closed-800", "--skip=2x-10s") == ["closed-800"]


@pytest.mark.parametrize("arguments", [[], ["--sections=sizing", "--cases=all"]])
def test_steady_runs_only_when_named(arguments):
    assert "steady" not in options.parse(arguments).sections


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


@pytest.mark.skipif(not postgres.find_programs(), reason="PostgreSQL is not installed")
def test_postgres_holds_the_apps_table_and_stops_afterwards():
    with postgres.start(max_connections=10) as database:
        database.execute(schema(rows=30))

        assert database.execute("SELECT count(*) FROM bench_row") == "30"
        assert database.execute("SHOW max_connections") == "10"

    assert process_tree.pids(database.pid) == []
