"""Runs each request of an ASGI link as a task.

`send` and `receive` are real coroutine functions around native methods that never wait, so that
whatever an app or anyio may do with a coroutine works.
"""

# Otherwise the annotations of `send` and `receive` would be evaluated for every request.
from __future__ import annotations

import asyncio
import contextvars
import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from forebay._native import AsgiLink, Call
from forebay._worker.control import Control

_MAX_LABEL = 200


class Requests:
    def __init__(
        self,
        app: Callable[..., Any],
        loop: asyncio.AbstractEventLoop,
        control: Control,
        state: dict[str, Any],
        socket: int,
        memory: int,
    ) -> None:
        # Done when the link has closed and every request has ended.
        self.served: asyncio.Future[None] = loop.create_future()
        self._app = app
        self._loop = loop
        self._control = control
        # Tasks copy the context that they are made in, so it must never be a request's.
        self._arrange_turn = partial(loop.call_soon, self._turn, context=contextvars.copy_context())
        self._link = AsgiLink(socket, memory, state, self._arrange_turn)
        self._newest: list[asyncio.Task[None]] = []
        # The loop keeps only weak references.
        self._unfinished: set[asyncio.Task[None]] = set()
        self._changes: dict[int, asyncio.Event] = {}
        self._senders: dict[int, _Senders] = {}
        self._numbers = itertools.count(1)
        self._is_closed = False
        loop.add_reader(self._link.fileno(), self._answer_doorbell)
        self._arrange_turn()

    def _answer_doorbell(self) -> None:
        if self._link.answer_doorbell():
            self._turn()

    def _turn(self) -> None:
        # Most have finished in their first step, and so never need a callback.
        for task in self._newest:
            if not task.done():
                self._unfinished.add(task)
                task.add_done_callback(self._forget)

        count, changed = self._link.turn()
        for request in changed:
            if change := self._changes.pop(request, None):
                change.set()
        self._newest = self._create_tasks(count)
        if count or changed:
            self._arrange_turn()
        elif self._link.is_closed():
            self._is_closed = True
            self._loop.remove_reader(self._link.fileno())
            self._forget(None)

    def _create_tasks(self, count: int) -> list[asyncio.Task[None]]:
        loop, run = self._loop, self._run
        if loop.get_task_factory() is not None:
            return [loop.create_task(run()) for _ in range(count)]
        # Quicker than `create_task`, and than letting the task name itself.
        numbers = itertools.islice(self._numbers, count)
        return [asyncio.Task(run(), loop=loop, name=f"request-{number}") for number in numbers]

    def _forget(self, task: asyncio.Task[None] | None) -> None:
        self._unfinished.discard(task)
        if self._is_closed and not self._unfinished and not self.served.done():
            self.served.set_result(None)

    async def _run(self) -> None:
        # Claimed only now, so that it can go to another worker while this loop is blocked.
        started = self._link.start()
        if started is None:
            return
        call, scope = started
        senders = self._senders

        async def receive() -> dict[str, Any]:
            while (message := call.receive()) is None:
                await self._wait_for_change(call)
            return message

        async def send(message: Mapping[str, Any]) -> None:
            if (senders and call.request in senders) or not call.send(message):
                await self._send_in_turn(call, message)

        # Middleware may rewrite the scope.
        method, raw_path = scope.get("method", "WebSocket"), scope["raw_path"]
        has_failed = True
        try:
            await self._app(scope, receive, send)
            has_failed = False
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            path = raw_path[:_MAX_LABEL].decode(errors="replace")
            self._control.report(f"{method[:_MAX_LABEL]} {path}", error)
        finally:
            call.finish(has_failed)

    async def _wait_for_change(self, call: Call) -> None:
        change = self._changes.get(call.request)
        if change is None:
            change = self._changes[call.request] = asyncio.Event()
        await change.wait()

    async def _send_in_turn(self, call: Call, message: Mapping[str, Any]) -> None:
        senders = self._senders.get(call.request)
        if senders is None:
            senders = self._senders[call.request] = _Senders()
        senders.count += 1
        try:
            async with senders.turn:
                while not call.send(message):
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
