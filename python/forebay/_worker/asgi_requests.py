"""Runs each request of an ASGI link as a task.

`send` and `receive` are real coroutine functions around native methods that never wait, so that
whatever an app or anyio may do with a coroutine works.
"""

# Otherwise the annotations of `send` and `receive` would be evaluated for every request.
from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from threading import get_ident
from typing import Any

from forebay._databases import HOLDER, Holder, process
from forebay._gil import gil
from forebay._native import AsgiLink, Call, request_label
from forebay._profile.lineage import lineage
from forebay._stacks.tasks import task_stacks, threads_working_for
from forebay._worker.control import Control
from forebay._worker.cpu_account import CpuAccount, LoopShare
from forebay._worker.cpu_hooks import install_cpu_hooks
from forebay._worker.loop_watch import LoopWatch
from forebay._worker.patterns.frameworks import prepare_frameworks
from forebay._worker.patterns.watching import watch_asgi


class Requests:
    def __init__(
        self,
        app: Callable[..., Any],
        loop: asyncio.AbstractEventLoop,
        control: Control,
        state: dict[str, Any],
        root_path: str,
        socket: int,
        memory: int,
    ) -> None:
        # Done when the link has closed and every request has ended.
        self.served: asyncio.Future[None] = loop.create_future()
        self._app = app
        self._loop = loop
        self._thread = get_ident()
        self._control = control
        # Tasks copy the context that they are made in, so it must never be a request's.
        self._arrange_turn = partial(loop.call_soon, self._turn, context=contextvars.copy_context())
        self._link = AsgiLink(socket, memory, state, root_path, self._arrange_turn)
        self._newest: list[asyncio.Task[None]] = []
        self._newest_numbers = range(1, 1)
        # With their numbers. The loop keeps only weak references.
        self._unfinished: dict[asyncio.Task[None], int] = {}
        self._changes: dict[int, asyncio.Event] = {}
        self._senders: dict[int, _Senders] = {}
        self._is_closed = False
        self._has_patterns = prepare_frameworks()
        self._loop_share = LoopShare(control.tell_serial_share)
        install_cpu_hooks(loop)
        self._watch = LoopWatch(loop, self.find_tasks, self._has_requests, control)
        loop.add_reader(self._link.fileno(), self._answer_doorbell)
        self._arrange_turn()

    def find_tasks(self) -> dict[int, asyncio.Task[None] | None]:
        """For another thread: by request."""
        tasks = dict(enumerate(self._newest, self._newest_numbers.start))
        unfinished = self._unfinished.copy()
        tasks.update(zip(unfinished.values(), unfinished, strict=True))
        return {request: tasks.get(number) for request, number in self._link.tasks()}

    def find_stacks(self, requests: Sequence[int]) -> dict[int, str]:
        """For another thread."""
        tasks = self.find_tasks()
        running = {request: tasks[request] for request in requests if request in tasks}
        return task_stacks(self._loop, self._thread, running)

    def find_threads(self) -> set[int]:
        """For another thread: those that requests are waiting for."""
        return threads_working_for(self._thread, self._unfinished.copy())

    def abandon(self, pause: float) -> None:
        """For another thread: after a pause cancel them all, and after another stop waiting."""

        def cancel() -> None:
            self._cancel(dict.fromkeys(self._unfinished.values(), False))
            self._loop.call_later(pause, self._set_served)

        # The loop may have closed.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._loop.call_later, pause, cancel)

    def _has_requests(self) -> bool:
        return bool(self._unfinished or self._newest)

    def _answer_doorbell(self) -> None:
        if self._link.answer_doorbell():
            self._turn()

    def _turn(self) -> None:
        # Most have finished in their first step, and so never need a callback.
        for number, task in enumerate(self._newest, self._newest_numbers.start):
            if not task.done():
                self._unfinished[task] = number
                task.add_done_callback(self._forget)

        count, changed = self._link.turn()
        for request in changed:
            if change := self._changes.pop(request, None):
                change.set()
        if changed and (doomed := self._link.take_tasks_to_cancel()):
            self._cancel(dict(doomed))
        self._newest = self._create_tasks(count)
        if count or changed:
            if self._watch.is_dozing:
                self._watch.wake()
            self._arrange_turn()
        elif self._link.is_closed():
            self._is_closed = True
            self._loop.remove_reader(self._link.fileno())
            self._check_served()

    def _create_tasks(self, count: int) -> list[asyncio.Task[None]]:
        loop, run = self._loop, self._run
        first = self._newest_numbers.stop
        numbers = self._newest_numbers = range(first, first + count)
        if loop.get_task_factory() is not None:
            return [loop.create_task(run(number)) for number in numbers]
        # Quicker than `create_task`, and than letting the task name itself.
        return [asyncio.Task(run(number), loop=loop, name="request") for number in numbers]

    def _cancel(self, have_timed_out: Mapping[int, bool]) -> None:
        for task, number in self._unfinished.items():
            # A thread would stay stuck, and with its task gone the front would not know of it.
            if number in have_timed_out and not (
                have_timed_out[number] and threads_working_for(self._thread, [task])
            ):
                task.cancel()

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._unfinished[task]
        if self._is_closed:
            self._check_served()

    def _check_served(self) -> None:
        if not self._unfinished:
            self._set_served()

    def _set_served(self) -> None:
        if not self.served.done():
            self.served.set_result(None)

    async def _run(self, number: int) -> None:
        # Claimed only now, so that it can go to another worker while this loop is blocked.
        started = self._link.start(number)
        if started is None:
            return
        call, scope = started
        senders = self._senders

        async def receive() -> dict[str, Any]:
            while (message := call.receive()) is None:
                await self._wait_for_change(call)
            return message

        async def send(message: Mapping[str, Any]) -> None:
            sent = False if senders and call.request in senders else call.send(message)
            if not sent:
                await self._finish_sending(call, message, sent)

        # Middleware may rewrite the scope.
        method, raw_path = scope.get("method", "WebSocket"), scope["raw_path"]
        headers = scope["headers"]
        has_failed = True
        if lineage.is_on:
            lineage.note_request()
        account = CpuAccount() if call.is_timed else None
        if holder := Holder() if process.has_driver else None:
            HOLDER.set(holder)
        try:
            if account is None:
                await self._app(scope, receive, send)
            elif self._has_patterns:
                await account.run(watch_asgi, self._app, call.tell_pattern, scope, receive, send)
            else:
                await account.run(self._app, scope, receive, send)
            has_failed = False
        except GeneratorExit:
            raise
        except asyncio.CancelledError as error:
            # Cancelling is how a request without a client is ended, here and by frameworks.
            if not call.is_deserted():
                self._control.report(request_label(method, raw_path, headers), error)
            raise
        except BaseException as error:
            self._control.report(request_label(method, raw_path, headers), error)
        finally:
            if account is not None:
                call.set_cpu(*account.close())
                if gil.is_off:
                    self._loop_share.add(account)
            if holder:
                holder.end()
                if holder.databases:
                    call.note_database_use(holder.databases)
            call.finish(has_failed)

    async def _wait_for_change(self, call: Call) -> None:
        change = self._changes.get(call.request)
        if change is None:
            change = self._changes[call.request] = asyncio.Event()
        await change.wait()

    async def _finish_sending(
        self, call: Call, message: Mapping[str, Any], sent: bool | None
    ) -> None:
        if sent is False:
            await self._send_in_turn(call, message)
        # A backlog moves only while the loop turns, and the app may block or crash next.
        while call.has_backlog():
            await self._wait_for_change(call)

    async def _send_in_turn(self, call: Call, message: Mapping[str, Any]) -> None:
        senders = self._senders.get(call.request)
        if senders is None:
            senders = self._senders[call.request] = _Senders()
        senders.count += 1
        try:
            async with senders.turn:
                # A body that is thrown away is refused only once, to make it yield to the loop.
                await asyncio.sleep(0)
                while call.send(message) is False:
                    await self._wait_for_change(call)
        finally:
            senders.count -= 1
            if not senders.count:
                del self._senders[call.request]


class _Senders:
    """The tasks that are waiting to send on one request, whose messages must stay in order."""

    def __init__(self) -> None:
        self.count = 0
        self.turn = asyncio.Lock()
