"""`forebay capacity` on real servers. How close its answer comes is in test_accuracy.py."""

import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
from collections import Counter

import pytest

from forebay import _procfs
from forebay._capacity.command import _divide_time
from tests.server import eventually, is_alive

APP = """
import json, os, time

def application(environ, start_response):
    body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0)).decode("latin-1")
    seen = [environ["REQUEST_METHOD"], environ["PATH_INFO"], environ.get("HTTP_X_KEY"), body]
    with open("journal", "a") as journal:
        journal.write(json.dumps(seen) + "\\n")
    if seen[1] == "/broken" or (seen[1] == "/later" and os.path.exists("break")):
        raise RuntimeError("no such table")
    if seen[1] == "/cold" and not os.path.exists("warm"):
        open("warm", "w").close()
        time.sleep(5)
    if seen[1] == "/crash" and os.path.exists("break"):
        os.unlink("break")
        os._exit(9)
    if seen[1] == "/hang" and os.path.exists("break"):
        time.sleep(600)
    if seen[1] == "/hang-once" and os.path.exists("break"):
        os.unlink("break")
        time.sleep(600)
    time.sleep({"/slow": 1, "/slower": 2}.get(seen[1], 0.02))
    start_response("404 Not Found" if seen[1] == "/missing" else "200 OK", [])
    return [b"the \\x1b[2J page"]
"""
GUNICORN = f"{sys.executable} -m gunicorn -b 127.0.0.1:{{port}} app"


@pytest.fixture
def capacity(launch, write):
    write("app.py", APP)

    def start(*arguments, seconds=600, **popen):
        pinned = ["--workers=1", "--threads=2", "--slo=900ms", f"--duration={seconds}"]
        return launch("capacity", "app", *pinned, *arguments, stdout=subprocess.PIPE, **popen)

    return start


def finish(command):
    output = command.process.communicate(timeout=100)[0].decode()
    return command.process.returncode, output


def journal(tmp_path):
    return [tuple(json.loads(line)) for line in (tmp_path / "journal").read_text().splitlines()]


def test_it_measures_both_servers_and_reports(capacity, tmp_path):
    path = "/<script>?key=secret"
    flags = ["--json", "--report=out.html", "--target-rps=1000", f"--path={path}"]
    command = capacity(*flags, "--against", f"{GUNICORN} # <b>", seconds=16)

    status, output = finish(command)

    found, report = json.loads(output), (tmp_path / "out.html").read_text()
    assert status == 0, command.log()
    # However busy the machine, neither can do more than its threads allow.
    assert 0 < found["capacity_rps"] <= 110
    assert 0 < found["against"]["capacity_rps"] <= 55
    assert found["replicas"] == math.ceil(1000 / (0.7 * found["capacity_rps"]))
    assert (found["workers"], found["threads"]) == (1, 2)
    assert found["memory_bytes"] > 10 << 20
    assert found["hung_seconds"] is None
    assert "\nother: " in command.log()
    assert report.count("<svg") == 4
    assert not re.search("<script|<b>|src=|href=|url[(]|secret", report + output.replace("<b>", ""))


def test_the_mix_is_sent_by_weight_after_a_warning(capacity, write, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/body").write_bytes(b"\xff\0")
    mix = """
        [[request]]
        path = "/often"
        weight = 4
        [[request]]
        method = "post"
        path = "/text"
        body = "one"
        headers = { X-Key = "own" }
        [[request]]
        method = "PUT"
        path = "/file"
        body-file = "body"
    """
    write("data/mix.toml", mix)
    command = capacity("--mix=data/mix.toml", "--request-header=X-Key: shared")

    eventually(lambda: (tmp_path / "journal").exists() and len(journal(tmp_path)) > 100)
    command.stop()

    counts = Counter(journal(tmp_path))
    often, text = ("GET", "/often", "shared", ""), ("POST", "/text", "own", "one")
    assert counts.keys() == {often, text, ("PUT", "/file", "shared", "\xff\0")}
    assert counts[often] > 2.5 * counts[text]
    assert command.log().startswith("warning: POST /text, PUT /file will be sent")


@pytest.mark.parametrize(
    ("path", "messages"),
    [
        ("/broken", ["GET /broken answered 500", "RuntimeError: no such table"]),
        ("/missing", ["GET /missing answered 404; choose a page", r"the \x1b[2J page"]),
    ],
)
def test_it_stops_at_the_first_error(capacity, tmp_path, path, messages):
    command = capacity("--path=/", f"--path={path}")

    assert finish(command) == (1, "")
    assert all(message in command.log() for message in messages), command.log()
    assert [it[1] for it in journal(tmp_path)].count(path) == 1


def test_an_app_that_breaks_later_stops_it_too(capacity, tmp_path):
    command = capacity("--path=/later")
    command.wait_for_log("/s for ")

    (tmp_path / "break").touch()

    assert finish(command) == (1, "")
    assert "stopped at the first error: GET /later answered 500" in command.log()


def test_a_crash_stops_it_though_the_next_worker_is_well(capacity, tmp_path):
    command = capacity("--path=/crash")
    command.wait_for_log("/s for ", 2)

    (tmp_path / "break").touch()

    assert finish(command) == (1, "")
    assert "stopped at the first error: GET /crash answered 502" in command.log()


def test_a_note_tells_that_every_thread_hangs(capacity, tmp_path):
    command = capacity("--path=/hang", seconds=14)
    command.wait_for_log("/s for ")

    (tmp_path / "break").touch()

    status, output = finish(command)
    assert status == 0, command.log()
    assert re.search("Note +the app seems to hang", output), output + command.log()
    assert "longer --duration" not in output


def test_a_rare_slow_route_is_no_hang(capacity, tmp_path):
    mix = '[[request]]\npath = "/"\nweight = 120\n[[request]]\npath = "/slower"\n'
    (tmp_path / "mix.toml").write_text(mix)
    command = capacity("--mix=mix.toml", "--threads=16", "--json", seconds=25)

    status, output = finish(command)

    assert status == 0, command.log()
    assert json.loads(output)["hung_seconds"] is None


def test_one_thread_that_hangs_is_noticed_while_others_answer(capacity, tmp_path):
    command = capacity("--path=/hang-once", "--json", seconds=60)
    command.wait_for_log("/s for ")

    (tmp_path / "break").touch()
    eventually(lambda: not (tmp_path / "break").exists())
    command.wait_for_log("/s for ", command.log().count("/s for ") + 3)
    command.signal_group(signal.SIGINT)

    assert json.loads(finish(command)[1])["hung_seconds"] >= 2


@pytest.mark.parametrize(("ran", "waited", "left"), [(0.5, 0, 19.5), (0.5, 2, 17.5), (900, 0, 15)])
def test_pythons_own_start_counts_towards_the_duration(monkeypatch, ran, waited, left):
    monkeypatch.setattr("time.process_time", lambda: ran)
    monkeypatch.setattr("forebay._native.waits_for_a_core", lambda pid: {pid: waited})

    seconds_left, time_to_end = _divide_time(20)

    assert seconds_left == left
    assert time_to_end > (20 - left) / 2


def test_only_the_server_runs_as_the_user(launch, public_site, tmp_path):
    site, options = public_site
    (site / "app.py").write_text(APP.replace('"journal"', '"tmp/journal"'))
    flags = ["--user=nobody", "--json", f"--report={tmp_path}/out.html", "--duration=60"]
    command = launch("capacity", "app", *flags, stdout=subprocess.PIPE, **options)
    command.wait_for_log(": met")
    family = _procfs.family(command.process.pid)

    command.signal_group(signal.SIGINT)

    found = json.loads(finish(command)[1])
    assert found["capacity_rps"] > 0
    assert found["memory_bytes"] > 10 << 20
    assert [it.owner() for it in (site / "tmp/journal", tmp_path / "out.html")] == [
        "nobody",
        "root",
    ]
    eventually(lambda: not any(map(is_alive, family)))


def test_a_slow_first_request_is_not_held_against_the_app(capacity):
    command = capacity("--path=/cold", "--json", seconds=14)
    command.wait_for_log("/s for ")

    command.signal_group(signal.SIGINT)

    assert json.loads(finish(command)[1])["too_slow"] is None


def test_it_needs_no_stdin_or_stdout(capacity, tmp_path):
    command = capacity("--report=out.html", preexec_fn=lambda: os.closerange(0, 2))
    command.wait_for_log(": met")

    command.signal_group(signal.SIGINT)

    assert finish(command) == (130, "")
    assert "<svg" in (tmp_path / "out.html").read_text()


def test_a_request_that_is_too_slow_alone_gets_no_load(capacity, tmp_path):
    status, output = finish(capacity("--path=/slow"))

    assert status == 0
    assert re.search(r"Capacity +0,.*\nBottleneck +latency: GET /slow takes .* even alone", output)
    assert len(journal(tmp_path)) == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.linux("the other server is a daemon, which must be adopted")
def test_a_signal_ends_every_process(capacity, tmp_path, number):
    stubborn = "(trap '' TERM; exec sleep 600) &" * (number == signal.SIGKILL)
    command = capacity("--json", "--against", f"{stubborn} {GUNICORN} --daemon --pid daemon")
    command.wait_for_log(": met")
    family, daemon = _procfs.family(command.process.pid), int((tmp_path / "daemon").read_text())

    command.signal_group(number)

    status, output = finish(command)
    assert len(family) >= 6
    assert daemon in family
    eventually(lambda: not any(map(is_alive, family)))
    if number != signal.SIGKILL:
        found = json.loads(output)
        assert (status, found["interrupted"]) == (130, True)
        assert found["capacity_rps"] > 0


def test_it_leaves_a_live_servers_addresses_and_files_alone(capacity, write, tmp_path):
    kept = [write(name, "theirs") for name in ("pid", "log", "access", "control", "wake")]
    with socket.create_server(("127.0.0.1", 0)) as live:
        address = f"127.0.0.1:{live.getsockname()[1]}"
        files = ["--pid=pid", "--log-file=log", "--access-log-file=access", "--wake-socket=wake"]
        command = capacity(
            f"--bind={address}", f"--admin={address}", *files, "--control-socket=control"
        )

        command.wait_for_log("/s for ")
        command.stop()

        live.setblocking(False)
        with pytest.raises(BlockingIOError):
            live.accept()
    assert {path.read_text() for path in kept} == {"theirs"}


def test_an_app_that_does_not_load(capacity, write):
    write("app.py", "import missing_module")
    command = capacity()

    assert finish(command) == (3, "")
    assert "missing_module" in command.log()


def test_another_server_that_does_not_start(capacity, tmp_path):
    command = capacity("--against", "echo no room on {port}; exit 7")

    assert finish(command) == (1, "")
    assert "ended with status 7\nno room on " in command.log()
    assert not (tmp_path / "journal").exists()
