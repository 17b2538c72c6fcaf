"""Following a request from its task to the app's line, on a loop in another thread."""

import asyncio
import os
import re
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import anyio
import pytest
import uvloop
from asgiref.sync import async_to_sync, sync_to_async

import forebay
from forebay._stacks.tasks import task_stacks
from forebay._worker.cpu_account import CpuAccount
from forebay._worker.cpu_hooks import install_cpu_hooks

PATIENCE = 30
BLOCKS = "This request blocks the event loop:\n"
BLOCKED = "The event loop is blocked at:\n"
# Stands in for the worker's own frames, which need a link to the front.
SERVER = """
async def run(app, path):
    messages = [{"type": "http.request", "body": b"", "more_body": False}]

    async def receive():
        return messages.pop() if messages else await asyncio.Event().wait()

    async def send(message):
        pass

    scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": []}
    await CpuAccount().run(app, scope, receive, send)
"""
server = {"asyncio": asyncio, "CpuAccount": CpuAccount}
exec(compile(SERVER, os.path.join(os.path.dirname(forebay.__file__), "run.py"), "exec"), server)


class Worker:
    def __init__(self, loop):
        self.loop = loop
        self.release = threading.Event()
        self._arrivals = threading.Semaphore(0)
        self._thread = threading.Thread(target=loop.run_forever)
        self._thread.start()

    def block(self):
        self._arrivals.release()
        self.release.wait()

    def arrive(self):
        """It counts once the calling task is suspended."""
        self.loop.call_soon(self._arrivals.release)

    async def pause(self):
        self.arrive()
        await self.loop.create_future()

    def start(self, coroutine, arrivals=1):
        """Return its task, once so many have come to `block` or `pause`."""
        made = []
        self.loop.call_soon_threadsafe(lambda: made.append(self.loop.create_task(coroutine)))
        for _ in range(arrivals):
            assert self._arrivals.acquire(timeout=PATIENCE), made
        return made[0]

    def settle(self):
        """Let a task that has just started a thread get as far as waiting for it."""
        self._run(asyncio.sleep(0))

    def stacks(self, *tasks):
        found = task_stacks(self.loop, self._thread.ident, dict(enumerate(tasks, 7)))
        assert list(found) == list(range(7, 7 + len(tasks)))
        return list(found.values())

    def close(self):
        async def cancel_all():
            while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            await self.loop.shutdown_asyncgens()
            await self.loop.shutdown_default_executor()

        self.release.set()
        self._run(cancel_all())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(PATIENCE)


@pytest.fixture(params=[asyncio, uvloop], ids=["asyncio", "uvloop"])
def worker(request, monkeypatch):
    monkeypatch.setattr(anyio.to_thread, "run_sync", anyio.to_thread.run_sync)
    worker = Worker(request.param.new_event_loop())
    install_cpu_hooks(worker.loop)
    yield worker
    worker.close()


def functions(stack):
    """The functions of this file that the stack shows."""
    lines = (line for line in stack.split("\n") if line.startswith(f'  File "{__file__}"'))
    return [line.rpartition(" in ")[2] for line in lines]


async def apples(worker):
    await worker.pause()


async def pears(worker):
    await worker.pause()


def figs(worker):
    worker.block()


def plums(worker):
    worker.block()


async def blocking(worker):
    figs(worker)


def assert_each_has_its_own_line(worker, coroutines, names):
    tasks = [worker.start(coroutine) for coroutine in coroutines]
    worker.settle()
    for stack, name in zip(worker.stacks(*tasks), names, strict=True):
        assert [found for found in functions(stack) if found in names] == [name], stack
        assert not re.search("child task:\n.* in listen_for_disconnect", stack)
        assert "event loop" not in stack
        assert len(stack.encode()) <= 8192


def test_whole_await_chain_is_shown_and_nothing_of_the_server(worker):
    async def app(scope, receive, send):
        await apples(worker)

    [stack] = worker.stacks(worker.start(server["run"](app, "/")))

    assert functions(stack) == ["app", "apples", "pause"]
    assert stack.count("File") == 3
    assert stack.endswith("    await self.loop.create_future()")


async def through_generator(work):
    async def rows():
        yield await work

    async for _ in rows():
        pass


async def through_anext(work):
    async def rows():
        yield await work

    await anext(rows(), None)


async def through_context_exit(work):
    @asynccontextmanager
    async def transaction():
        try:
            yield
        finally:
            await work

    async with transaction():
        raise LookupError


async def through_awaitable(work):
    class Query:
        def __await__(self):
            return work.__await__()

    await Query()


async def through_proxy(work):
    class Traced:
        def __init__(self):
            self.wrapped = work

        def __await__(self):
            return self

        def __next__(self):
            return self.wrapped.send(None)

    await Traced()


@types.coroutine
def yield_from(work):
    yield from work


async def through_yield_from(work):
    await yield_from(work)


async def through_task(work):
    await asyncio.create_task(work)


async def through_gather(work):
    await asyncio.gather(asyncio.sleep(0), asyncio.sleep(600), asyncio.gather(work))


async def through_wait(work):
    await asyncio.wait([asyncio.create_task(work)], timeout=600)


async def through_wait_for(work):
    await asyncio.wait_for(work, 600)


async def through_shield(work):
    await asyncio.shield(work)


async def through_as_completed(work):
    for result in asyncio.as_completed([work]):
        await result


async def through_task_group(work):
    async with asyncio.TaskGroup() as group:
        group.create_task(work)


async def through_anyio_group(work):
    async def child():
        await work

    async with anyio.create_task_group() as group:
        group.start_soon(child)
        await anyio.sleep_forever()


async def through_a_thread_and_back(work):
    async def back():
        await work

    await sync_to_async(lambda: async_to_sync(back)(), thread_sensitive=False)()


WAYS = [value for name, value in globals().items() if name.startswith("through_")]
if sys.version_info < (3, 11):
    WAYS.remove(through_task_group)


@pytest.mark.parametrize("way", WAYS)
def test_request_is_followed_to_its_own_coroutine(worker, way):
    coroutines = [way(apples(worker)), way(pears(worker))]

    assert_each_has_its_own_line(worker, coroutines, ["apples", "pears"])


async def run_in_executor(function, *arguments):
    await asyncio.get_running_loop().run_in_executor(None, function, *arguments)


async def executor_with_timeout(function, *arguments):
    future = asyncio.get_running_loop().run_in_executor(None, function, *arguments)
    await asyncio.wait_for(future, 600)


async def asgiref_thread(function, *arguments):
    await sync_to_async(function, thread_sensitive=False)(*arguments)


@pytest.mark.parametrize(
    "way",
    [
        asyncio.to_thread,
        anyio.to_thread.run_sync,
        run_in_executor,
        executor_with_timeout,
        asgiref_thread,
    ],
)
def test_request_is_followed_to_its_own_thread(worker, way):
    assert_each_has_its_own_line(worker, [way(figs, worker), way(plums, worker)], ["figs", "plums"])


def test_job_that_waits_for_a_thread_is_not_given_anothers_line(worker):
    pool = ThreadPoolExecutor(1)

    async def handler(function):
        job = worker.loop.run_in_executor(pool, function, worker)
        if function is plums:
            await asyncio.gather(job, worker.pause())
        await job

    _, queued = worker.stacks(worker.start(handler(figs)), worker.start(handler(plums)))
    pool.shutdown(wait=False)

    assert "the pool is busy" in queued
    assert "figs" not in functions(queued)


def test_tasks_that_a_request_merely_can_reach_are_not_its_own(worker):
    shared = {}

    async def lifespan():
        async with anyio.create_task_group() as shared["group"]:
            shared["future"] = worker.loop.create_future()
            shared["group"].start_soon(apples, worker)

    async def gathers():
        await asyncio.gather(shared["future"], pears(worker))

    async def handler(group, task):
        worker.arrive()
        await shared["future"]

    worker.start(lifespan())
    other = worker.start(gathers())

    [stack] = worker.stacks(worker.start(handler(shared["group"], other)))

    assert functions(stack) == ["handler"]


def test_like_children_are_merged(worker):
    async def handler():
        await asyncio.gather(pears(worker), *(apples(worker) for _ in range(20)))

    [stack] = worker.stacks(worker.start(handler(), arrivals=21))

    assert functions(stack) == ["handler", "apples", "pause", "pears", "pause"]
    assert "  In 20 child tasks:\n" in stack


def test_tasks_that_wait_for_each_other(worker):
    async def child(parent):
        worker.arrive()
        await asyncio.wait([parent])

    async def handler():
        await asyncio.create_task(child(asyncio.current_task()))

    [stack] = worker.stacks(worker.start(handler()))

    assert functions(stack) == ["handler", "child"]


@pytest.mark.parametrize("way", [through_yield_from, through_task, through_anyio_group])
def test_blocked_loop_is_blamed_on_the_request_that_blocks_it(worker, way):
    bystander = worker.start(apples(worker))
    culprit = worker.start(way(blocking(worker)))

    innocent, guilty, unknown = worker.stacks(bystander, culprit, None)

    assert guilty.startswith(BLOCKS)
    assert functions(guilty)[0] == way.__name__
    assert functions(guilty)[-3:] == ["blocking", "figs", "block"]
    own, where = innocent.split("\n" + BLOCKED)
    assert functions(own) == ["apples", "pause"]
    assert functions(where)[-2:] == ["figs", "block"]
    assert "base_events" not in where
    assert unknown.startswith(BLOCKED)


def test_nothing_is_said_of_a_finished_or_unknown_task(worker):
    task = worker.start(apples(worker))
    worker.loop.call_soon_threadsafe(task.cancel)
    worker.settle()

    assert worker.stacks(task, None, object()) == ["", "", ""]


def test_closed_loop_is_no_error():
    loop = asyncio.new_event_loop()
    loop.close()

    assert task_stacks(loop, -1, {1: None}) == {1: ""}


def test_app_is_neither_run_nor_changed_nor_shown(worker):
    calls, seen = [], {}

    class Meta(type):
        def __eq__(cls, other):
            calls.append("class ==")

        def __hash__(cls):
            calls.append("class hash")
            return 1

    class Lazy(metaclass=Meta):
        def __getattribute__(self, name):
            calls.append(name)

        def __eq__(self, other):
            calls.append("==")

        def __bool__(self):
            calls.append("bool")

        def __repr__(self):
            calls.append("repr")

    async def handler(password):
        seen["locals"] = locals()
        seen["event"] = asyncio.Event()
        user = Lazy()
        seen["user"] = weakref.ref(user)
        worker.arrive()
        await seen["event"].wait()
        del user
        await worker.pause()

    [stack] = worker.stacks(worker.start(handler("hunter2")))
    worker.loop.call_soon_threadsafe(seen["event"].set)
    worker.settle()

    assert functions(stack) == ["handler"]
    assert "hunter2" not in stack
    assert calls == []
    assert "user" not in seen["locals"]
    assert seen["user"]() is None


def test_hundreds_of_requests_among_thousands_of_tasks(worker):
    async def crowd():
        await asyncio.gather(*(pears(worker) for _ in range(5000)))

    big = worker.start(crowd(), arrivals=5000)
    tasks = [worker.start(through_task(apples(worker))) for _ in range(300)]

    crowded, *stacks = worker.stacks(big, *tasks)

    assert functions(crowded) == ["crowd", "pears", "pause"]
    assert {tuple(functions(stack)) for stack in stacks} == {("through_task", "apples", "pause")}


def test_busy_loop_never_gives_a_request_anothers_line(worker):
    def nothing():
        pass

    async def left():
        worker.arrive()
        while True:
            await anyio.to_thread.run_sync(figs_briefly)
            await asyncio.gather(asyncio.to_thread(figs_briefly))

    async def right():
        worker.arrive()
        while True:
            await anyio.to_thread.run_sync(nothing)
            await asyncio.gather(asyncio.to_thread(nothing))

    def figs_briefly():
        os.sched_yield()

    tasks = worker.start(left()), worker.start(right())

    for _ in range(200):
        _, stack = worker.stacks(*tasks)
        assert "figs_briefly" not in functions(stack.partition(BLOCKED)[0])


@pytest.mark.parametrize("has_middleware", [False, True])
@pytest.mark.parametrize("kind", ["async", "def", "stream", "def stream"])
def test_fastapi(worker, kind, has_middleware):
    from fastapi import FastAPI
    from fastapi.responses import StreamingResponse

    app = FastAPI()
    is_sync = "def" in kind
    works = [figs, plums] if is_sync else [apples, pears]

    async def chunks(number):
        yield await works[number](worker)

    def sync_chunks(number):
        yield works[number](worker) or b""

    @app.get("/async/{number}")
    async def coroutine_route(number: int):
        await works[number](worker)

    @app.get("/def/{number}")
    def thread_route(number: int):
        works[number](worker)

    @app.get(f"/{'def ' * is_sync}stream/{{number}}")
    async def stream_route(number: int):
        return StreamingResponse((sync_chunks if is_sync else chunks)(number))

    async def middleware(request, call_next):
        return await call_next(request)

    for _ in range(3 * has_middleware):
        app.middleware("http")(middleware)

    requests = [server["run"](app, f"/{kind}/{number}") for number in (0, 1)]
    assert_each_has_its_own_line(worker, requests, [work.__name__ for work in works])


def sync_middleware(get_response):
    return lambda request: get_response(request)


@pytest.mark.parametrize("middleware", [[], [f"{__name__}.sync_middleware"]], ids=["bare", "sync"])
@pytest.mark.parametrize("kind", ["async", "def", "orm"])
def test_django(worker, kind, middleware):
    import django
    from django.conf import settings
    from django.core.handlers.asgi import ASGIHandler
    from django.http import HttpResponse
    from django.test import override_settings
    from django.urls import path

    works = [apples, pears] if kind == "async" else [figs, plums]

    async def async_view(request, number):
        await works[number](worker)

    def sync_view(request, number):
        return HttpResponse(works[number](worker))

    async def orm_view(request, number):
        return HttpResponse(await sync_to_async(works[number])(worker))

    urls = types.ModuleType("urls")
    view = {"async": async_view, "def": sync_view, "orm": orm_view}[kind]
    urls.urlpatterns = [path("<int:number>", view)]
    if not settings.configured:
        settings.configure(LOGGING_CONFIG=None)
        django.setup()

    with override_settings(ROOT_URLCONF=urls, MIDDLEWARE=middleware):
        requests = [server["run"](ASGIHandler(), f"/{number}") for number in (0, 1)]
        assert_each_has_its_own_line(worker, requests, [work.__name__ for work in works])
