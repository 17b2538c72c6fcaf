"""Apps with state, jobs or a need for the main thread, through a burst and a scale-down.

Each check is a generator: it uses its app under load, yields while the load is gone for long
enough that spare workers retire, and then uses the app again. All share that one wait.
"""

import asyncio
import queue
import shutil
import subprocess
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
import socketio
from websockets.sync.client import connect

from tests.browser import chromium_tab
from tests.e2e.helpers.clients import read_reply
from tests.server import PATIENCE, eventually, short_directory

APPS = Path(__file__).with_name("stateful")
SCALE_DOWN = "fewer would have done"
SCALE_DOWN_PATIENCE = 180


@contextmanager
def burst(server):
    """Enough to give an app with no findings a second worker. It lasts into the block."""
    assert {read_reply(it)[0] for it in [server.begin("/busy") for _ in range(20)]} == {200}
    connections = [server.begin("/busy") for _ in range(20)]
    yield
    assert {read_reply(it)[0] for it in connections} == {200}


def client_of(server):
    return httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False)


def counts_every_note(server):
    with client_of(server) as client:
        with burst(server):
            assert [int(client.get("/add").text) for _ in range(30)] == list(range(1, 31))
        yield
        assert client.get("/add").text == "31"


def limits_everyone_together(server):
    with burst(server):
        assert [server.get("/limited").status_code for _ in range(12)] == [200] * 5 + [429] * 7
    yield
    assert server.get("/limited").status_code == 429


def answers_each_client_alone(server):
    names = [f"user{number}" for number in range(24)]

    def ask():
        replies = map(read_reply, [server.begin(f"/echo?name={name}") for name in names])
        assert list(replies) == [(200, name.encode()) for name in names]

    with burst(server):
        ask()
    yield
    ask()


def fires_in_one_process(server):
    with burst(server):
        pass
    yield
    assert len(set((server.directory / "digests").read_text().split())) == 1


def finishes_every_job(server):
    def lines(step):
        return sorted((server.directory / f"jobs-{step}").read_text().split())

    while len(server.pids("forebay-worker")) < 2 or len(set(lines("begun"))) < 2:
        with burst(server):
            pass
    yield
    assert SCALE_DOWN not in server.log()
    (server.directory / "jobs-done").touch()
    (server.directory / "jobs-may-end").touch()
    eventually(lambda: lines("done") == lines("begun"))


def keeps_its_mcp_session(server):
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client

    numbers, answers = queue.Queue(), queue.Queue()

    async def converse():
        async with (
            streamable_http_client(f"{server.url}/mcp") as streams,
            ClientSession(*streams[:2]) as session,
        ):
            await session.initialize()
            while number := await asyncio.to_thread(numbers.get):
                answers.put((await session.call_tool("double", {"number": number})).content[0].text)

    def double(number):
        numbers.put(number)
        return int(answers.get(timeout=PATIENCE))

    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, converse())
        try:
            with burst(server):
                assert list(map(double, range(1, 11))) == list(range(2, 21, 2))
            yield
            assert double(50) == 100
        finally:
            numbers.put(None)


def counts_gradio_clicks(server):
    from gradio_client import Client

    client = Client(f"{server.url}/page/", verbose=False, analytics_enabled=False)
    try:
        with burst(server):
            assert [client.predict(api_name="/click") for _ in range(10)] == list(range(1, 11))
        yield
        assert client.predict(api_name="/click") == 11
    finally:
        client.close()


def counts_nicegui_clicks(server, page):
    def click(count):
        page.get_by_role("button", name=str(count), exact=True).click()
        page.get_by_role("button", name=str(count + 1), exact=True).wait_for()

    with burst(server):
        page.goto(server.url)
        page.wait_for_function("window.did_handshake")
        for count in range(5):
            click(count)
    yield
    click(5)


def reaches_the_whole_room(server):
    def say(text):
        members[0].send(text)
        assert [member.recv(PATIENCE) for member in members] == [text] * len(members)

    url = f"ws://127.0.0.1:{server.port}/"
    with ExitStack() as stack:
        with burst(server):
            members = [stack.enter_context(connect(url, proxy=None)) for _ in range(8)]
            say("hello")
        yield
        say("goodbye")


def broadcasts_across_workers(server):
    clients = {}

    def join():
        client = socketio.SimpleClient(handle_sigint=False)
        client.connect(server.url, transports=["websocket"], wait_timeout=PATIENCE)
        stack.callback(client.disconnect)
        clients[client] = client.call("where", timeout=PATIENCE)
        return len(set(clients.values())) == 2

    def say(text):
        next(iter(clients)).emit("say", text)
        assert [it.receive(PATIENCE) for it in clients] == [["said", text]] * len(clients)

    with ExitStack() as stack:
        with burst(server):
            eventually(join)
        eventually(lambda: subscribers(server) == 2)
        say("hello")
        yield
        say("goodbye")


def subscribers(server):
    from redis import Redis

    with Redis(unix_socket_path=server.env["REDIS_SOCKET"]) as redis:
        return redis.pubsub_numsub("socketio")[0][1]


CHECKS = {
    **dict.fromkeys(
        [
            *("flask_list", "flask_factory", "late_import", "closure", "django_view"),
            *("fastapi_state", "fastapi_dependency", "lifespan_queue"),
            *("sqlalchemy_memory", "sqlite_file", "temporary_directory"),
            *("metrics", "django_sessions", "random_secret"),
        ],
        counts_every_note,
    ),
    **dict.fromkeys(["flask_rate_limit", "rest_throttle"], limits_everyone_together),
    **dict.fromkeys(
        ["alarm", "current_user", "working_directory", "main_loop"], answers_each_client_alone
    ),
    "scheduler": fires_in_one_process,
    "mcp_tools": keeps_its_mcp_session,
    "gradio_clicks": counts_gradio_clicks,
    "nicegui_clicks": counts_nicegui_clicks,
    "channels_chat": reaches_the_whole_room,
    "socketio_redis": broadcasts_across_workers,
    "jobs": finishes_every_job,
}


@pytest.fixture
def redis_socket(program):
    with short_directory() as directory:
        path = Path(directory, "redis")
        command = [program("redis-server"), "--port", "0", "--unixsocket", path, "--save", ""]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as redis:
            eventually(path.exists)
            yield str(path)
            redis.terminate()


@pytest.fixture
def page(program, tmp_path):
    with chromium_tab(program("chromium"), tmp_path) as tab:
        yield tab


@pytest.mark.timeout(600)
def test_each_is_right_with_no_option(serve, tmp_path, redis_socket, page, subtests):
    shutil.copytree(APPS, tmp_path, dirs_exist_ok=True)
    env = {"REDIS_SOCKET": redis_socket, "HOME": str(tmp_path), "GRADIO_ANALYTICS_ENABLED": "False"}
    waiting = {}
    for name, check in CHECKS.items():
        with subtests.test(f"{name}, under load"):
            if name == "gradio_clicks" and sysconfig.get_config_var("Py_GIL_DISABLED"):
                pytest.skip("a library of Gradio's has no wheel for free threads")
            server = serve(name, *["--workers", 2] * (name == "socketio_redis"), env=env)
            steps = check(server, page) if name == "nicegui_clicks" else check(server)
            next(steps)
            waiting[name] = steps

    # The last to be loaded shows when the others have had their time.
    witness = serve("load:flask_app()", "--cpu-limit", 2)
    while len(witness.pids("forebay-worker")) < 2:
        with burst(witness):
            pass
    deadline = time.monotonic() + SCALE_DOWN_PATIENCE
    while SCALE_DOWN not in witness.log():
        assert time.monotonic() < deadline, witness.log()
        time.sleep(0.5)

    for name, steps in waiting.items():
        with subtests.test(f"{name}, afterwards"):
            next(steps, None)
