from tests.e2e.helpers.monitoring import JSON_LOG, wait_for_events
from tests.e2e.helpers.releases import kill
from tests.e2e.processes.tables import IDLE, printed, shell, until, wait_for_lines
from tests.server import eventually

FORGERY = r"""printf 'a\r2030-01-01T00:00:00.000Z error: \033[2J\377\n{"source": "server"}\n'"""


def test_what_it_prints_cannot_pass_for_the_servers_own(serve_with):
    server = serve_with(shell("a", f"{FORGERY}; printf 'no end' >&2; {IDLE}"))

    assert wait_for_lines(server, "a", 3) == [
        "a\\r2030-01-01T00:00:00.000Z error: \\u{1b}[2J\ufffd",
        '{"source": "server"}',
        "no end",
    ]


def test_in_a_json_log_each_line_is_an_event_with_the_name(serve_with):
    server = serve_with(shell("a", f"{FORGERY}; {IDLE}"), flags=JSON_LOG)

    events = wait_for_events(server, 2, source="process", process="a")

    assert events[1]["message"] == '{"source": "server"}'
    assert events[1]["severity"] == "INFO"


def test_a_flood_is_held_back_whole_and_in_order_while_all_else_goes_on(serve_with, write):
    quiet = shell("quiet", f"{until('go')}; echo here; {IDLE}")
    server = serve_with(shell("flood", "exec seq 1000000000"), quiet)
    wait_for_lines(server, "flood")

    write("go", "")

    assert wait_for_lines(server, "quiet") == ["here"]
    assert server.get("/").text == "hello"
    lines = wait_for_lines(server, "flood", 5000)[:5000]
    assert lines == [str(number) for number in range(1, 5001)]


def test_it_outlasts_the_front_and_so_does_what_it_prints(serve_with, write):
    server = serve_with(shell("a", f"echo before; {until('go')}; echo after; {IDLE}"))
    wait_for_lines(server, "a")
    # The front writes this line too, and perhaps after the process's first.
    server.wait_for_log("process a started")

    kill(server, server.pids("forebay-front"))
    write("go", "")

    eventually(lambda: "after" in printed(server, "a"), server.log)
    assert server.log().count("process a started") == 1
    assert server.admin("/status.json").json()["processes"][0]["state"] == "running"
