"""examples/parking, with a real Redis and a real RQ worker."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from redis import Redis, RedisError
from rq import Queue

from tests.e2e.helpers.releases import in_background
from tests.server import PATIENCE, eventually, short_directory

EXAMPLE = Path(__file__).parent.parent / "examples" / "parking"
ADA, BOB = {"X-Api-Key": "ada-key"}, {"X-Api-Key": "bob-key"}


@pytest.fixture
def spawn():
    with ExitStack() as processes:

        def start(*command, **options):
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)
            processes.callback(process.wait, PATIENCE)
            # RQ's own shutdown can hang if it is asked for just as a job ends.
            processes.callback(process.kill)

        yield start


@pytest.fixture
def redis_url(program, spawn, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = str(unused.getsockname()[1])
    spawn(
        program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", cwd=tmp_path
    )
    url = f"redis://127.0.0.1:{port}"

    def answers():
        with suppress(RedisError), Redis.from_url(url) as redis:
            return redis.ping()

    eventually(answers)
    return url


@pytest.fixture
def queue(redis_url):
    with Redis.from_url(redis_url) as redis:
        yield Queue(connection=redis)


@pytest.fixture
def shop(serve, redis_url):
    with short_directory() as directory:
        env = {
            "RQ_REDIS_URL": redis_url,
            "FOREBAY_WAKE_SOCKET": f"{directory}/wake",
            "FLASK_API_KEYS": json.dumps({"ada-key": "ada", "bob-key": "bob"}),
            # No poll comes by itself within a test, so each reply shows a wake at the right time.
            "FLASK_POLL_SECONDS": "3600",
        }
        yield serve("app", "--workers", 1, "--threads", 1, cwd=EXAMPLE, env=env)


@pytest.fixture
def start_worker(shop, spawn):
    command = [Path(sys.executable).with_name("rq"), "worker", "-w", "labels.WakingWorker"]
    return lambda: spawn(*command, cwd=EXAMPLE, env=shop.env)


def order(shop, grams, headers=ADA):
    parcel = {"address": "London", "grams": grams}
    return shop.request("POST", "/labels", data=parcel, headers=headers)


def test_label_is_the_reply_to_its_order_and_only_its_customer_sees_it(shop, queue, start_worker):
    with in_background(order, shop, 500) as ordered:
        [job] = eventually(queue.get_job_ids, shop.log)
        assert shop.get(f"/labels/{job}", headers=ADA).status_code == 202
        start_worker()
        reply = ordered.result()

    assert (reply.status_code, reply.json()["label"]["address"]) == (200, "London")
    assert shop.get(f"/labels/{job}", headers=ADA).json() == reply.json()
    assert shop.get(f"/labels/{job}", headers=BOB).status_code == 404
    assert shop.get(f"/labels/{job}", headers={"Forebay-Poll": "1"}).status_code == 401


def test_failed_job_wakes_its_client_and_bad_orders_make_no_job(shop, queue, start_worker):
    assert order(shop, 500, headers={}).status_code == 401
    assert order(shop, "heavy").status_code == 400
    assert queue.is_empty()
    start_worker()

    reply = order(shop, 50_000)

    assert (reply.status_code, reply.json()["error"]) == (502, "the carrier gave no label")
