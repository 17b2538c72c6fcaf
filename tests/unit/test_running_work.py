"""Looking for the app's background work leaves its requests as they were."""

import gc
import threading
import weakref

from forebay._audit.own_code import OwnCode
from forebay._audit.running import find_running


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
        find_running(OwnCode({}, {}), None)
        gate.release()
        thread.join()

        assert reports[0]() is None
    finally:
        gc.enable()
