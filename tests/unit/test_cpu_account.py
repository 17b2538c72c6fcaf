"""What a request on a loop is charged for. Its work is measured on the same clock."""

import asyncio
import gc
import inspect
import pickle
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
import uvloop
from asgiref.sync import async_to_sync, sync_to_async

from forebay._stacks.awaits import await_chain
from forebay._worker.cpu_account import CpuAccount, TimedJob
from forebay._worker.cpu_hooks import install_cpu_hooks

WORK = 20_000_000


@pytest.fixture(params=[asyncio, uvloop], ids=["asyncio", "uvloop"])
def loop(request, monkeypatch):
    monkeypatch.setattr(anyio.to_thread, "run_sync", anyio.to_thread.run_sync)
    loop = request.param.new_event_loop()
    install_cpu_hooks(loop)
    # A collection would be charged to whatever is running.
    gc.disable()
    yield loop
    gc.enable()
    loop.run_until_complete(loop.shutdown_default_executor())
    loop.close()


def compute():
    until = time.thread_time_ns() + WORK
    while time.thread_time_ns() < until:
        pass


async def view():
    compute()
    await asyncio.sleep(0)


async def request(app):
    account = CpuAccount()
    await account.run(app)
    account.close()
    return account


def units(account):
    return account.close()[0] // WORK


async def in_anyio_group():
    async with anyio.create_task_group() as group:
        group.start_soon(view)


async def in_grandchild():
    await asyncio.create_task(in_anyio_group())


async def in_own_pool():
    with ThreadPoolExecutor() as pool:
        await asyncio.get_running_loop().run_in_executor(pool, compute)


async def there_and_back():
    async def inner():
        await sync_to_async(compute)()

    await sync_to_async(async_to_sync(inner))()


WAYS = {
    "itself": view,
    "gather": lambda: asyncio.gather(view()),
    "anyio group": in_anyio_group,
    "grandchild": in_grandchild,
    "to_thread": lambda: asyncio.to_thread(compute),
    "own pool": in_own_pool,
    "anyio thread": lambda: anyio.to_thread.run_sync(compute),
    "sync_to_async": sync_to_async(compute),
    "async_to_sync": sync_to_async(lambda: async_to_sync(view)()),
    "there and back": there_and_back,
}


@pytest.mark.parametrize("way", WAYS)
def test_work_is_counted_once_wherever_it_runs(loop, way):
    # The first time imports modules.
    loop.run_until_complete(request(WAYS[way]))

    assert units(loop.run_until_complete(request(WAYS[way]))) == 1


def test_a_request_is_not_charged_for_its_neighbour(loop):
    async def both():
        busy = asyncio.ensure_future(request(WAYS["to_thread"]))
        return await request(lambda: busy), await busy

    assert list(map(units, loop.run_until_complete(both()))) == [0, 1]


def test_only_a_wait_on_the_loop_counts_as_blocking(loop):
    async def block():
        time.sleep(0.2)

    child = loop.run_until_complete(request(lambda: asyncio.gather(block())))
    thread = loop.run_until_complete(request(lambda: asyncio.to_thread(time.sleep, 0.2)))

    assert child.blocked > 190_000_000 > thread.blocked


def wrapping_factory(loop, coroutine, **options):
    async def traced():
        return await coroutine

    return asyncio.Task(traced(), loop=loop, **options)


def eager_factory(loop, coroutine, **options):
    """uvloop cannot call asyncio's own on Python 3.13."""
    eager = {"eager_start": True} if sys.version_info >= (3, 12) else {}
    return asyncio.Task(coroutine, loop=loop, **options | eager)


@pytest.mark.parametrize("factory", [wrapping_factory, eager_factory])
def test_the_apps_task_factory_is_used_and_left_in_place(loop, factory):
    assert loop.get_task_factory() is None
    loop.set_task_factory(factory)

    assert units(loop.run_until_complete(request(WAYS["gather"]))) == 1
    assert loop.get_task_factory() is factory


def test_a_task_outlives_its_request_and_is_no_longer_counted(loop):
    release, tasks = asyncio.Event(), []

    async def background():
        await release.wait()
        await asyncio.gather(view(), asyncio.to_thread(compute))
        return "done"

    async def app():
        tasks.append(asyncio.create_task(background()))

    account = loop.run_until_complete(request(app))
    release.set()

    assert "background()" in repr(tasks[0])
    assert loop.run_until_complete(tasks[0]) == "done"
    assert units(account) == 0


def test_a_child_that_is_cancelled_before_it_starts_gives_no_warning(loop):
    async def app():
        child = asyncio.create_task(view())
        child.cancel()
        await asyncio.wait([child])
        assert child.cancelled()

    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        loop.run_until_complete(request(app))
        gc.collect()

    assert not [each for each in given if "never awaited" in str(each.message)]


def test_the_hooks_do_not_show(loop):
    async def child():
        await anyio.to_thread.run_sync(int)

    async def app():
        task = asyncio.create_task(child())
        await asyncio.sleep(0)
        frames = [step.frame for step in await_chain(task.get_coro())]
        await task
        assert frames[0].function == "child"
        assert not any(frame.is_forebay() for frame in frames)

    loop.run_until_complete(request(app))

    assert inspect.iscoroutinefunction(anyio.to_thread.run_sync)
    assert pickle.loads(pickle.dumps(TimedJob(abs)))(-1) == 1
