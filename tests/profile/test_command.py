"""`forebay profile` against a real server."""

import json
import os
import re
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from forebay._native import LINUX_CALLS
from tests.browser import chromium_tab
from tests.e2e.helpers.releases import in_background, reload
from tests.server import eventually

needs_names = pytest.mark.linux("it finds the sampler by the name of its thread")
# Each names its function and its file as a hostile app might.
ODD = "</script><b>;\x1b[2J 12"
APP = f"""
import os, sys, threading, time

def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: pass

def brief():
    spin(0.002)
    time.sleep(0.001)

def wait():
    password = os.environ.get("PASSWORD")
    time.sleep(0.05)

def odd():
    time.sleep(0.05)

odd.__code__ = odd.__code__.replace(co_name={ODD!r}, co_filename="/srv/" + {ODD!r} + ".py")

def pay():
    time.sleep(600 if os.path.exists("hang") else 0)

def keep_interval():
    usual = sys.getswitchinterval()
    time.sleep(0.007)
    sys.setswitchinterval(usual)

def interval():
    return sys.getswitchinterval()

def background():
    threading.Thread(target=spin, args=[600], daemon=True).start()

def app(environ, start_response):
    answer = globals()[environ["PATH_INFO"][1:]]()
    start_response("200 OK", [])
    return [str(answer).encode()]
"""


@pytest.fixture
def server(serve, write):
    write("main.py", APP)
    return serve("main:app", "--workers", 1, "--threads", 4, env={"PASSWORD": "hunter2"})


def profile(server, *flags, duration="1500ms"):
    result = server.command("profile", "--duration", duration, *flags)
    assert result.returncode == 0, result.stderr + server.log()
    return result.stdout


def is_sampled(server):
    [worker] = server.pids("forebay-worker")
    names = []
    for path in Path(f"/proc/{worker}/task").glob("*/comm"):
        with suppress(OSError):
            names.append(path.read_text())
    return "forebay-sampler\n" in names


@contextmanager
def profiling(server, duration):
    """It has begun when the block does."""
    with in_background(lambda: profile(server, duration=duration)) as result:
        eventually(lambda: is_sampled(server), server.log)
        yield result


def test_computing_that_is_shorter_than_the_switch_interval_is_seen_at_its_line(server, load):
    with load(server, ["/brief"]):
        text = profile(server, duration="3s")

    assert re.search(r"%  computing  main.py:6 in spin, from main.py:9\n", text), text
    eventually(lambda: not is_sampled(server))
    assert server.get("/interval").text == "0.005"


@needs_names
def test_app_that_puts_the_interval_back_does_not_keep_ours(server, load):
    with server.in_background("profile", "--duration", "5m") as command:
        eventually(lambda: is_sampled(server))
        with load(server, ["/keep_interval"]) as statuses:
            eventually(lambda: len(statuses) > 200)
        command.kill()

    eventually(lambda: not is_sampled(server))
    assert server.get("/interval").text == "0.005"


def test_requests_that_hang_count_beside_those_that_finish(server, load, write):
    hang = write("hang", "")
    server.begin("/pay")
    eventually(lambda: "in pay" in server.command("requests").stdout)
    hang.unlink()

    with load(server, ["/pay", "/wait"], pause=0.2):
        text = profile(server)

    first = r".*\n\nGET /pay .* unfinished\)\n.*\n +\d+%  sleep +main.py:\d+ in pay"
    assert re.match(first, text), text


def test_route_is_chosen_by_a_part_of_its_name(server, load):
    with load(server, ["/wait", "/odd"]):
        chosen, absent = profile(server, "--route", "WAI"), profile(server, "--route", "shop")

    assert re.findall(r"^GET \S+", chosen, re.MULTILINE) == ["GET /wait"]
    assert re.search(r"%  sleep +main.py:14 in wait.*\n +time.sleep\(0.05\)", chosen), chosen
    assert "no route with 'shop'" in absent and "GET /wait" in absent


def test_thread_that_computes_for_no_request_is_shown(server):
    server.get("/background")

    assert re.search(r"outside requests .*\n.*\n.*computing  main.py:6 in spin", profile(server))


def test_names_stay_text_and_no_value_is_shown(server, load, tmp_path):
    with load(server, ["/wait", "/odd"]):
        texts = [profile(server, "--output", name) for name in ("out.html", "out.json")]
    page, data = (tmp_path / "out.html").read_text(), (tmp_path / "out.json").read_text()

    assert not any("hunter2" in it or "\x1b" in it for it in (*texts, page, data))
    assert "<b>" not in page and "&lt;/script&gt;&lt;b&gt;" in page
    document = json.loads(data)
    frames, [odd] = (
        document["shared"]["frames"],
        [it for it in document["profiles"] if it["name"] == "GET /odd"],
    )
    heaviest = odd["samples"][odd["weights"].index(max(odd["weights"]))]
    names = [frames[number]["name"] for number in heaviest]
    # With no source to go by, only the kernel can tell the kind of wait.
    kind = "[sleeping]" if LINUX_CALLS else "[waiting on other I/O]"
    assert names == ["app", ODD.replace("\x1b", "?"), kind]
    assert odd["endValue"] == pytest.approx(sum(odd["weights"]))


@pytest.mark.parametrize("event", ["reload", "death", "loss of the front"])
@needs_names
def test_it_goes_on_in_the_next_worker(server, load, event):
    with profiling(server, "5s") as result:
        if event == "reload":
            reload(server)
        else:
            name = "forebay-worker" if event == "death" else "forebay-front"
            [worker] = server.pids("forebay-worker")
            os.kill(server.pids(name)[0], signal.SIGKILL)
            eventually(lambda: server.pids("forebay-worker") not in ([], [worker]), server.log)
        with load(server, ["/wait"]):
            assert "main.py:14 in wait" in result.result()


@needs_names
def test_one_runs_at_a_time_and_a_stop_gives_what_there_is(server):
    with profiling(server, "5m") as result:
        second = server.command("profile")
        assert (second.returncode, "another profile is running" in second.stderr) == (1, True)

        assert server.stop() == 0
        assert "no request reached the app" in result.result()


@needs_names
def test_sampler_ends_with_its_command(server):
    with server.in_background("profile", "--duration", "5m") as command:
        eventually(lambda: is_sampled(server))
        command.kill()

    eventually(lambda: not is_sampled(server))


@pytest.mark.parametrize(
    ("flag", "fix"),
    [
        ("--duration=6m", "give from 100ms to 5m"),
        ("--output=out.svg", "end it with .html"),
        ("--output=no/such/out.html", "cannot be written"),
    ],
)
def test_bad_flag_is_refused_before_any_sampling(launch, flag, fix):
    command = launch("profile", flag)

    assert (command.wait(), fix in command.log()) == (2, True), command.log()


@pytest.mark.slow
def test_flame_graph_in_a_browser(server, load, program, tmp_path):
    with load(server, ["/brief", "/wait", "/odd"]):
        profile(server, "--output", "out.html")

    with chromium_tab(program("chromium"), tmp_path) as page:
        problems, fetched = [], []
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto((tmp_path / "out.html").as_uri())
        page.screenshot(path=tmp_path / "flame.png", full_page=True)
        bars = page.locator("#frames > g")
        spin = bars.filter(has_text="spin (main.py:6)").locator("rect")
        assert bars.filter(has_text="all (").locator("rect").bounding_box()["width"] > 1000
        narrow = spin.bounding_box()["width"]

        bars.filter(has_text="GET /brief").click()

        assert spin.bounding_box()["width"] > 1.5 * narrow
        assert bars.filter(has_text="</script><b>,").count() == 1
        assert (page.locator("b").count(), problems, len(fetched)) == (0, [], 1)
