"""A child that the app forks under gevent has a copy of every greenlet."""

import textwrap

import pytest

from tests.e2e.helpers.clients import read_reply

IN_CHILD = """
def in_child(work):
    if (pid := os.fork()) == 0:
        sys.exit(work())
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
"""


@pytest.fixture(params=["libev-cext", "libuv"])
def serve_forking(request, serve_gevent):
    if request.param == "libuv":
        pytest.importorskip("cffi")

    def start(code):
        code = IN_CHILD + textwrap.dedent(code)
        return serve_gevent("--workers", 1, code=code, env={"GEVENT_LOOP": request.param})

    return start


@pytest.mark.parametrize("run", ["fork()", "gevent.spawn(fork).get()"])
def test_a_forked_child_runs_none_of_the_other_requests(serve_forking, journal, run):
    code = f"""
    @action
    def bystander():
        journal.add("waiting")
        while not journal.find("forked"):
            with gevent.Timeout(0.01, False):
                time.sleep(0.02)
        journal.add("resumed")

    def fork():
        if (pid := os.fork()) == 0:
            journal.add("forked")
            time.sleep(0.2)
            has_spun = time.process_time() > 0.15
            sys.exit(1 if has_spun else 7)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    action(lambda: {run})
    """
    server = serve_forking(code)
    bystander = server.begin("/bystander")
    journal.wait("waiting")

    assert server.get("/<lambda>").json() == 7
    assert read_reply(bystander)[0] == 200
    assert len(journal.find("resumed")) == 1


@pytest.mark.parametrize(
    "start",
    [
        "gevent.spawn(wait_then_work); gevent.sleep(0)",
        "gevent.pool.Pool(1).spawn(wait_then_work); gevent.sleep(0)",
        "threading.Thread(target=wait_then_work).start()",
        "gevent.spawn(work)",
        "gevent.spawn_raw(work)",
        "gevent.spawn_later(0.01, work)",
        "gevent.get_hub().loop.timer(0.01).start(work)",
        "done = gevent.spawn(int); done.join(); gevent.sleep(0); done.link(lambda _: work())",
    ],
)
def test_a_child_does_no_work_that_was_begun_before_it(serve_forking, journal, start):
    code = f"""
    import gevent.pool

    def work():
        journal.add("worked", os.getpid())

    def wait_then_work():
        all_here.wait()
        work()

    @action
    def fork():
        {start}
        status = in_child(lambda: all_here.set() or time.sleep(0.05))
        all_here.set()
        return status, os.getpid()
    """
    status, pid = serve_forking(code).get("/fork").json()

    journal.wait("worked")
    assert (status, journal.find("worked")) == (0, [str(pid)])


def test_a_child_does_not_read_another_greenlets_socket(serve_forking):
    code = """
    import socket

    @action
    def fork():
        ours, theirs = socket.socketpair()
        reader = gevent.spawn(ours.recv, 1)
        gevent.sleep(0)
        if (pid := os.fork()) == 0:
            theirs.send(b"x")
            time.sleep(0.05)
            journal.add("slept")
            os._exit(0)
        while not journal.find("slept"):
            block(0.01)
        os.waitpid(pid, 0)
        return reader.get().decode()
    """

    assert serve_forking(code).get("/fork").json() == "x"


@pytest.mark.parametrize(
    "work",
    [
        "gevent.spawn(lambda: 7).get()",
        "gevent.spawn_later(0.01, lambda: 7).get()",
        "unstarted.start() or unstarted.get()",
        "coroutine.switch()",
        "gevent.get_hub().threadpool.apply(lambda: 7)",
        "subprocess.call('exit 7', shell=True)",
        "in_child(lambda: gevent.spawn(lambda: 7).get())",
        "expire()",
    ],
)
def test_a_child_keeps_what_is_its_own(serve_forking, work):
    code = f"""
    import greenlet

    def expire():
        try:
            time.sleep(99)
        except gevent.Timeout:
            return 7

    @action
    def fork():
        unstarted, request = gevent.Greenlet(lambda: 7), gevent.getcurrent()
        coroutine = greenlet.greenlet(lambda: request.switch() or 7)
        coroutine.switch()
        with gevent.Timeout(0.01 if "{work}" == "expire()" else None):
            if (pid := os.fork()) == 0:
                sys.exit({work})
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    """

    assert serve_forking(code).get("/fork").json() == 7


def test_a_child_keeps_the_apps_tracer(serve_forking):
    code = """
    import greenlet

    @action
    def fork():
        seen = set()
        greenlet.settrace(lambda *_: seen.add(os.getpid()))
        return in_child(lambda: time.sleep(0.001) or 7 * (os.getpid() in seen))
    """

    assert serve_forking(code).get("/fork").json() == 7
