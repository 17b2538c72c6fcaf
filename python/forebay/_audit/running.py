"""The threads, tasks, greenlets, timers and children that this process has running, and whose."""

import gc
import sys
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from types import CoroutineType, FrameType, FunctionType, MethodType
from typing import Any, Literal, NamedTuple

from forebay import _procfs
from forebay._audit import libraries
from forebay._audit.hub import running_greenlets
from forebay._audit.own_code import OwnCode
from forebay._introspect import (
    class_attribute,
    class_name,
    find_loaded,
    is_a,
    is_standard,
    module_of,
    namespace_of,
    package_of,
    stored,
)
from forebay._native import call_chains, locals_of
from forebay._stacks.awaits import await_chain
from forebay._stacks.frames import Frame, frame_of, stack_at, stack_of

# Their threads wait for jobs, and are at work only while they run one.
_POOLS = ("concurrent", "multiprocessing", "logging", "anyio", "asgiref", "gevent")
# A task that is only one of these calls of asyncio's waits on behalf of another.
_WAITS = ("wait", "get", "acquire", "sleep", "join")


class Work(NamedTuple):
    kind: Literal["thread", "task", "greenlet", "timer", "child"]
    name: str
    # It stays the same for as long as the work lasts.
    key: Hashable
    # The app's own function that it runs, or else the package whose code does.
    function: str = ""
    package: str = ""
    is_idle: bool = False
    # The object itself, as a key may be used again once that has gone.
    subject: object = None
    # It is waiting for a queue to give it something.
    awaits_queue: bool = False

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def is_the_apps(self) -> bool:
        is_call = self.kind == "task" and self.package in libraries.CLIENTS
        return not self.is_idle and (is_call or self.package not in libraries.PER_PROCESS)


def find_running(own: OwnCode, loop: Any) -> list[Work]:
    """Any thread may ask. The server's own are left out."""
    found = [*_threads(own), *_greenlets(own), *_children()]
    if loop is not None:
        found += [*_tasks(own, loop), *_timers(own, loop)]
    return [work for work in found if work.package != "forebay"]


def python_threads() -> list[Any]:
    # `threading.enumerate` takes a lock, which a stuck thread may hold.
    threading = namespace_of(sys.modules.get("threading"))
    threads = [*threading.get("_active", {}).copy().values(), *threading.get("_limbo", {}).copy()]
    # A dummy stands for a thread that Python did not start, or for a greenlet.
    return [it for it in threads if class_name(type(it)) not in ("_DummyThread", "_MainThread")]


def _threads(own: OwnCode) -> Iterator[Work]:
    # The server's own, as `_worker/link_threads.py` names them.
    threads = [it for it in python_threads() if not str(stored(it, "_name")).startswith("forebay-")]
    if not threads:
        return
    # First, as one that takes its job meanwhile then shows that in its stack.
    fed = {ident for ident, chain in call_chains().items() if _has_job_to_get(chain)}
    stacks = {ident: stack_of(chain) for ident, chain in call_chains().items()}
    # One loses its target as it ends, and after a late patch by gevent it may stay listed.
    for thread in (it for it in threads if stored(it, "_target", it) is not it):
        targets = (stored(thread, "_target"), stored(thread, "function"))
        run = MethodType(class_attribute(type(thread), "run")[1], thread)
        target = next((it for it in targets if it is not None), run)
        function, package = _origin(own, target)
        is_idle = False
        stack = stacks.get(stored(thread, "_ident", 0), [])
        if package in _POOLS:
            has_job = any(
                it.function == "run" and it.file.endswith("/futures/thread.py") for it in stack
            )
            function, job = _origin_in(own, stack)
            is_idle = not (has_job or function or job or _awaits_children(thread))
            package = job or package
        name, key = str(stored(thread, "_name")), stored(thread, "_ident") or id(thread)
        awaits_queue = key not in fed and any(map(_is_queue_get, stack[-2:-1]))
        yield Work("thread", name, key, function, package, is_idle, thread, awaits_queue)


def _is_queue_get(frame: Frame) -> bool:
    return frame.function == "get" and frame.file.endswith(("/queue.py", "/queues.py"))


def _has_job_to_get(chain: list[FrameType]) -> bool:
    """A thread that has been woken stays in its wait until it gets a core and the GIL."""
    if len(chain) < 2 or not _is_queue_get(Frame.of(caller := chain[-2])):
        return False
    jobs = stored(locals_of(caller).get("self"), "queue")
    return type(jobs) in (deque, list) and bool(jobs)


def _awaits_children(thread: Any) -> bool:
    """Whether it is the thread of a process pool that has jobs outstanding."""
    target, arguments = stored(thread, "_target"), stored(thread, "_args", ())
    if type(target) is FunctionType and target.__name__ == "_handle_results":
        return bool(arguments[-1:] and arguments[-1])
    return bool(stored(thread, "pending_work_items"))


def _greenlets(own: OwnCode) -> Iterator[Work]:
    for greenlet in running_greenlets():
        stack = stack_at(frame_of(greenlet, "gr_frame"))
        # A patched thread is listed as one.
        if any(frame.function == "_bootstrap" for frame in stack[:2]):
            continue
        target = stored(greenlet, "_run")
        function, package = _origin_in(own, stack) if target is None else _origin(own, target)
        if function or package:
            name = function or f"of {package}"
            yield Work("greenlet", name, id(greenlet), function, package, subject=greenlet)


def _tasks(own: OwnCode, loop: Any) -> Iterator[Work]:
    for task in sys.modules["asyncio"].all_tasks(loop):
        stack = [step.frame for step in await_chain(task.get_coro())]
        # One that is running shows only where it began.
        if not stack and (code := getattr(task.get_coro(), "cr_code", None)):
            stack = [Frame(code.co_filename, None, code.co_name)]
        if not any(frame.is_forebay() for frame in stack[:2]):
            function, package = _origin_in(own, stack)
            is_idle = not (function or package) and any(it.function in _WAITS for it in stack[:1])
            package = "" if function else package or "asyncio"
            name, awaits_queue = function or f"of {package}", any(map(_is_queue_get, stack))
            yield Work("task", name, id(task), function, package, is_idle, task, awaits_queue)


def _timers(own: OwnCode, loop: Any) -> Iterator[Work]:
    """Only those that will call the app's own code: libraries keep many, for their timeouts."""
    # uvloop keeps its timers in a set, which only the collector is shown.
    sets = (it for it in gc.get_referents(loop) if type(it) is set)
    handles = [*stored(loop, "_scheduled", ()), *(it for each in sets for it in each.copy())]
    for handle in (it for it in handles if class_name(type(it)) == "TimerHandle"):
        parts = [] if handle.cancelled() else gc.get_referents(handle)
        arguments = (it for part in parts if type(part) is tuple for it in part)
        for value in (*parts, *arguments):
            function = ""
            if type(value) is CoroutineType and own.has_file(value.cr_code.co_filename):
                function = value.cr_code.co_name
            elif is_a(value, FunctionType, MethodType, partial):
                function = _origin(own, value)[0]
            if function:
                yield Work("timer", function, id(handle), function, subject=handle)
                break


def _children() -> Iterator[Work]:
    if not (children := _procfs.running_children()):
        return
    # These only do what their own process gives them.
    helpers = {
        stored(find_loaded("multiprocessing.resource_tracker._resource_tracker"), "_pid"),
        stored(find_loaded("multiprocessing.forkserver._forkserver"), "_forkserver_pid"),
    }
    for thread in python_threads():
        if class_name(type(thread)) == "_ExecutorManagerThread":
            helpers.update(list(stored(thread, "processes") or ()))
    for process in list(find_loaded("multiprocessing.process._children") or ()):
        if "PoolWorker" in process.name:
            helpers.add(stored(stored(process, "_popen"), "pid"))
    for child in children:
        yield Work(
            "child", f"process {child.name}", ("child", child.pid), is_idle=child.pid in helpers
        )


def _origin(own: OwnCode, target: Any) -> tuple[str, str]:
    """The name of a function of the app's own, or else the package that the target is from."""
    while type(target) is partial:
        target = target.func
    owner = target.__self__ if type(target) is MethodType else None
    function = target.__func__ if type(target) is MethodType else target
    if type(function) is not FunctionType:
        return "", package_of(module_of(type(function)))
    # Tracers wrap a thread's `run`.
    while type(inner := vars(function).get("__wrapped__")) is FunctionType:
        function = inner
    if own.has_file(function.__code__.co_filename):
        is_run = function.__name__ == "run" and owner is not None
        return class_name(type(owner)) if is_run else function.__name__, ""
    package = package_of(function.__globals__.get("__name__"))
    if owner is not None and is_standard(package):
        package = own.library_of(type(owner))
    return "", package


def _origin_in(own: OwnCode, stack: Sequence[Frame]) -> tuple[str, str]:
    """The same, from where it is now. A tracer that has only wrapped it is passed over."""
    if function := next((it.function for it in stack if own.has_file(it.file)), None):
        return function, ""
    if any(frame.is_forebay() for frame in stack):
        return "", "forebay"
    files = (frame.file.rpartition("-packages/")[2] for frame in stack if frame.is_installed())
    names = (file.partition("/")[0].removesuffix(".py") for file in files)
    packages = [name for name in names if name not in _POOLS]
    return "", next((it for it in packages if it not in libraries.TRACERS), "".join(packages[:1]))
