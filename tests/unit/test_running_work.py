"""Looking for the app's background work leaves its requests as they were."""

import gc
import queue
import subprocess
import sys
import threading
import weakref

from forebay._audit.own_code import OwnCode
from forebay._audit.running import find_running
from tests.server import PATIENCE, eventually

THREADS_COME_AND_GO = """
import gc, os, threading, time
from forebay._audit.own_code import OwnCode
from forebay._audit.running import find_running

class Garbage:
    def __init__(self):
        self.cycle = self

    def __del__(self):
        time.sleep(0)

def descend(depth):
    return descend(depth - 1) if depth else time.sleep(0.0001)

def start_threads():
    while True:
        thread = threading.Thread(target=descend, args=(20,))
        thread.start()
        thread.join()

for _ in range(8):
    threading.Thread(target=start_threads, daemon=True).start()
gc.set_threshold(5)
own = OwnCode({}, object(), {})
for _ in range(300):
    Garbage()
    find_running(own, None)
os._exit(0 if gc.isenabled() else 1)
"""


class Report:
    pass


def test_a_request_that_was_running_frees_its_locals_when_it_ends():
    reports, is_inside, gate = [], threading.Event(), threading.Lock()

    def view():
        report = Report()
        reports.append(weakref.ref(report))
        is_inside.set()
        gate.acquire()

    gate.acquire()
    thread = threading.Thread(target=view)
    thread.start()
    is_inside.wait()
    gc.disable()
    try:
        find_running(OwnCode({}, object(), {}), None)
        gate.release()
        thread.join()

        assert reports[0]() is None
    finally:
        gc.enable()


def test_a_collection_during_the_look_neither_hangs_nor_crashes_the_worker():
    looking = subprocess.run([sys.executable, "-c", THREADS_COME_AND_GO], timeout=2 * PATIENCE)

    assert looking.returncode == 0


def test_a_thread_that_has_yet_to_wake_for_its_job_is_not_waiting():
    jobs = queue.Queue()
    (thread := threading.Thread(target=lambda: jobs.get(), name="consumer")).start()

    def awaits_queue():
        found = find_running(OwnCode({}, object(), {}), None)
        return next(work.awaits_queue for work in found if work.name == "consumer")

    try:
        eventually(awaits_queue)
        jobs.queue.append("job")
        assert not awaits_queue()
    finally:
        jobs.put("another")
        thread.join()
