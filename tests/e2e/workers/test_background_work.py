"""Work that requests begin and do not wait for, and the end of their worker."""

import signal

import pytest

from tests.e2e.helpers.monitoring import ADMIN, wait_for_metrics
from tests.e2e.helpers.stuck import PATIENT
from tests.server import eventually, is_alive

JOBS = """
import asyncio, subprocess, threading
from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(1)

def job():
    journal.wait("release")
    journal.add("done", os.getpid())

async def export():
    await journal.until("release")
    job()

def tick():
    job() if journal.find("release") else asyncio.get_running_loop().call_later(0.02, tick)

@action
def begin(kind):
    if kind == "thread":
        threading.Thread(target=job, name="report").start()
    elif kind == "daemon":
        threading.Thread(target=job, name="report", daemon=True).start()
    elif kind == "pool":
        pool.submit(job)
    elif kind == "executor":
        asyncio.get_running_loop().run_in_executor(None, job)
    elif kind == "task":
        asyncio.create_task(export())
    elif kind == "timer":
        tick()
    elif kind == "later":
        asyncio.get_running_loop().call_later(1.5, asyncio.ensure_future, export())
    elif kind == "greenlet":
        sys.modules["gevent"].spawn(job)
    else:
        script = "until grep -q release journal; do sleep 0.02; done; echo done >>journal"
        subprocess.Popen(["sh", "-c", script])
    return os.getpid()
"""
# The interface, how the job is begun, and its name and kind if it is cut off.
WAYS = [
    ("wsgi", "thread", "thread report"),
    ("wsgi", "daemon", "thread report"),
    ("wsgi", "pool", "thread ThreadPoolExecutor"),
    ("wsgi", "child", "child process sh"),
    ("gevent", "greenlet", "greenlet job"),
    ("asgi", "task", "task export"),
    ("asgi", "timer", "timer tick"),
    ("asgi", "executor", "thread "),
]
each_way = pytest.mark.parametrize(("interface", "kind", "name"), WAYS)
WAITING = "a worker that is to exit is waiting for the app's"


@pytest.fixture
def serve_jobs(serve_app, interface):
    def start(*flags):
        if interface == "gevent":
            return serve_app("wsgi", "--interface", "gevent", *flags, code=JOBS)
        return serve_app(interface, *flags, code=JOBS)

    return start


@each_way
@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGTERM], ids=["reload", "stop"])
def test_the_worker_waits_for_it(serve_jobs, journal, interface, kind, name, ending):
    server = serve_jobs(*PATIENT)
    worker = server.get(f"/begin?kind={kind}").json()

    server.process.send_signal(ending)
    server.wait_for_log(f"{WAITING} {name}")
    assert not journal.find("shutdown")
    journal.add("release")

    eventually(lambda: not is_alive(worker), server.log)
    assert len(journal.find("done")) == 1
    assert "cut off" not in server.log()


@each_way
def test_a_reload_names_and_counts_what_it_cuts_off(serve_jobs, journal, interface, kind, name):
    server = serve_jobs("--graceful-timeout", "200ms", *ADMIN)
    worker = server.get(f"/begin?kind={kind}").json()

    assert server.command("reload").returncode == 0

    text = f"cut off 1 of the app's jobs in worker {worker} at --graceful-timeout: {name}"
    server.wait_for_log(text)
    wait_for_metrics(server, {f'cut_off_total{{kind="{name.split()[0]}"}}': 1})
    eventually(lambda: not is_alive(worker), server.log)
    assert journal.find("shutdown") == [str(worker)] * (interface == "asgi")
    assert "killing" not in server.log()
    journal.add("release")


def test_a_stop_names_what_it_cuts_off_and_still_shuts_the_lifespan_down(serve_asgi, journal):
    server = serve_asgi("--graceful-timeout", "500ms", code=JOBS)
    worker = server.get("/begin?kind=task").json()

    stop = server.command("stop")

    assert "cut off 1 of the app's jobs" in stop.stdout
    assert "task export" in stop.stdout
    assert journal.find("shutdown") == [str(worker)]


def test_a_reload_names_and_counts_the_requests_that_it_cuts_off(serve_each, journal):
    server = serve_each("--graceful-timeout", "200ms", *ADMIN)
    server.begin("/hold")
    journal.wait("held")

    assert server.command("reload").returncode == 0

    server.wait_for_log("warning: cut off 1 request: GET /hold")
    wait_for_metrics(server, {'cut_off_total{kind="request"}': 1})


def test_what_ran_before_any_request_holds_up_no_stop(serve_each):
    code = """
        import threading
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    """
    server = serve_each(*PATIENT, code=code)

    assert server.stop() == 0


def test_a_coroutine_that_a_timer_will_start_is_waited_for(serve_asgi, journal):
    server = serve_asgi(*PATIENT, code=JOBS)
    server.get("/begin?kind=later")
    journal.add("release")

    assert server.stop() == 0
    assert len(journal.find("done")) == 1


QUEUED = """
import queue, threading

jobs = queue.Queue()

def consume():
    while True:
        jobs.get()
        journal.wait("release")
        journal.add("done")

threading.Thread(target=consume, name="consumer", daemon=True).start()

@action
def begin():
    jobs.put(1)
    jobs.put(2)
"""


def test_a_thread_from_the_start_is_waited_for_while_its_queue_has_jobs(serve_each, journal):
    server = serve_each(*PATIENT, code=QUEUED)
    server.get("/begin")

    server.process.terminate()
    server.wait_for_log(f"{WAITING} thread consumer")
    journal.add("release")

    assert server.wait() == 0
    assert len(journal.find("done")) == 2


def test_a_job_is_not_taken_for_a_thread_of_the_start_that_has_ended(serve_wsgi, journal):
    code = """
warm_up = threading.Thread(target=lambda: journal.wait("warm"))
warm_up.start()

@action
def join():
    warm_up.join()
"""
    server = serve_wsgi(*PATIENT, "--threads", 1, code=JOBS + code)
    journal.add("warm")
    server.get("/join")
    server.get("/begin?kind=daemon")

    server.process.terminate()

    server.wait_for_log(f"{WAITING} thread report")
    journal.add("release")


HANDLER = """
import signal, threading

leaving = threading.Event()

def collect():
    leaving.wait()
    journal.add("flushed")

def handle(number, frame):
    journal.add("handled")
    leaving.set()
    previous(number, frame)
    sys.exit(0)

previous = signal.signal(signal.SIGTERM, handle)
threading.Thread(target=collect).start()
"""


def test_the_apps_handler_for_sigterm_runs_once_after_its_requests(serve_each, journal):
    server = serve_each(*PATIENT, code=HANDLER)
    held = server.begin("/hold")
    journal.wait("held")

    server.signal_group(signal.SIGTERM)
    server.wait_for_log("stopping on SIGTERM")
    journal.add("release")

    assert held.recv(100).startswith(b"HTTP/1.1 200")
    assert server.wait() == 0
    steps = [line for line in journal.lines() if line in ("release", "handled", "flushed")]
    assert steps == ["release", "handled", "flushed"]
    assert "Traceback" not in server.log()


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_handler_on_the_event_loop_runs_too(serve, write, tmp_path, loop):
    write(
        "main.py",
        """
        import asyncio, contextlib, signal
        from starlette.applications import Starlette

        @contextlib.asynccontextmanager
        async def lifespan(app):
            told = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, told.set)
            yield
            await told.wait()
            open("told", "w").close()

        app = Starlette(lifespan=lifespan)
        """,
    )
    server = serve("main:app", "--loop", loop, *PATIENT)

    assert server.stop() == 0
    assert (tmp_path / "told").exists()


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_anyio_reuses_its_threads(serve, write, loop):
    write(
        "main.py",
        """
        import threading
        from fastapi import FastAPI

        app = FastAPI()

        @app.get("/thread")
        def thread():
            return threading.get_native_id()

        """,
    )
    server = serve("main:app", "--loop", loop)

    assert len({server.get("/thread").json() for _ in range(20)}) <= 2
