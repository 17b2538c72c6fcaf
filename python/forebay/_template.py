"""The process that imports the app, and then either forks workers or becomes one.

Its orders are `start`, and then `become`, or any number of `fork` and `reap`.
"""

import faulthandler
import os
import signal
import sys
from contextlib import suppress
from functools import partial

from forebay import _databases, _native
from forebay._app import (
    detect_gevent,
    distrust_older_bytecode,
    import_django_urls,
    imported_sources,
    load_app,
    load_hooks,
    patching_warnings,
    prepare_process,
    reseed_after_fork,
)
from forebay._app.log_events import mark_log_events
from forebay._assignment import Assignment
from forebay._audit.audit import Audit
from forebay._channel import Channel, Message
from forebay._errors import ForebayError
from forebay._extension import load_extension
from forebay._parking import use_own_socket
from forebay._settings import Settings
from forebay._unpatched import Socket, close, fork, waitpid
from forebay._worker import Ends, Worker, make_worker
from forebay._worker.termination import stand_in_for_a_handler


def main(wakes: int, databases: int, *descriptors: int) -> None:
    use_own_socket(wakes)
    _native.open_database_table(databases)
    ends = Ends(*descriptors)
    _native.name_process("forebay-app")
    for descriptor in ends:
        os.set_inheritable(descriptor, False)
    _hold_lifeline(ends.lifeline)
    if not faulthandler.is_enabled():
        faulthandler.enable(ends.dump)
    # Otherwise `asyncio.run` in the app would bring Python's own handler back.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    stand_in_for_a_handler()
    _native.ignore_stop_signals()
    signal.pthread_sigmask(signal.SIG_SETMASK, ())

    channel = Channel(ends.channel)
    start = channel.receive()
    worker = start and _load(channel, start)
    if start and worker and (own := _follow_orders(channel, ends)):
        worker.run(*own)


def _load(channel: Channel, start: Message) -> Worker | None:
    if start["version"] != _native.VERSION:
        channel.send("failed", text="forebay was upgraded while running; restart it", exit_status=1)
        return None
    settings = Settings.from_json(start["settings"])
    sys.argv[:] = start["argv"]
    distrust_older_bytecode(start["edited_since"])
    try:
        prepare_process(settings)
        if settings.logs_events:
            mark_log_events()
        _databases.watch_drivers(settings, channel.send_log)
        audit = Audit(settings)
        extension = load_extension(settings)
        number = start["worker_number"] if settings.preload is False else None
        loaded = load_app(settings, partial(extension.before_import, number, channel.send_log))
        _import_views(channel, must_succeed=start["has_fallback"] or settings.reload)
        hooks = load_hooks(settings, extension)
        interface = detect_gevent(loaded.interface, settings)
        loaded = loaded._replace(interface=interface)
        worker = make_worker(
            extension.wrap(loaded.app, interface), interface, hooks, settings, audit
        )
    except ForebayError as error:
        _flush_output()
        if settings.reload:
            channel.send("sources", paths=imported_sources(str(error)))
        channel.send("failed", text=str(error), exit_status=error.exit_status)
        return None
    if settings.reload:
        channel.send("sources", paths=imported_sources())
    for warning in patching_warnings(loaded.interface):
        channel.send_log("warning", warning)
    _native.ignore_stop_signals()
    findings = audit.after_import(loaded, runs_lifespan=interface == "asgi")
    _native.trim_malloc()
    _databases.recount()
    size = _native.process_memory(os.getpid())[2]
    channel.send("loaded", interface=interface, findings=findings, size=size)
    return worker


def _import_views(channel: Channel, must_succeed: bool) -> None:
    try:
        import_django_urls()
    except ForebayError as error:
        if must_succeed:
            raise
        # It may only need a database that is not up yet.
        channel.send_log("warning", f"{error}\nDjango will try again at each request")


def _follow_orders(channel: Channel, ends: Ends) -> tuple[Channel, Ends, Assignment] | None:
    """In a process that is to be a worker, return its own channel, ends and assignment."""
    children: dict[int, int] = {}
    while order := channel.receive():
        if order["type"] == "reap":
            pid = children.pop(order["number"], None)
            status = _reap(pid) if pid else None
            channel.send("reaped", number=order["number"], pid=pid, status=status)
            continue
        assignment = Assignment.from_json(order["assignment"])
        if order["type"] == "become":
            return channel, ends, assignment
        its = Ends(*channel.take_descriptors(len(ends)))
        if not _native.LINUX_CALLS:
            # See `InFlight`.
            channel.send("received", number=order["number"])
        if (pid := _fork(channel)) == 0:
            channel.close()
            close(ends.lifeline)
            close(ends.inspection)
            _hold_lifeline(its.lifeline)
            # faulthandler has the number, unless the app has given it a file of its own.
            os.dup2(its.dump, ends.dump, inheritable=False)
            close(its.dump)
            reseed_after_fork()
            return Channel(its.channel), its._replace(dump=ends.dump), assignment
        if pid:
            children[order["number"]] = pid
        for descriptor in its:
            close(descriptor)
    for pid in children.values():
        _reap(pid)
    return None


def _fork(channel: Channel) -> int | None:
    _flush_output()
    # Until the child ignores them for itself, a signal to the whole group would end it.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGINT})
    try:
        pid = fork()
        _native.ignore_stop_signals()
    except OSError as error:
        channel.send_log("error", f"cannot fork a worker: {error.strerror}")
        return None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return pid


def _reap(pid: int) -> int | None:
    """End the child if it has not ended, and return its wait status."""
    try:
        if (found := waitpid(pid, os.WNOHANG))[0]:
            return found[1]
        os.kill(pid, signal.SIGKILL)
        return waitpid(pid, 0)[1]
    except OSError:
        # The app has chosen to ignore SIGCHLD.
        return None


def _hold_lifeline(lifeline: int) -> None:
    """Die with the supervisor, or when it lets go."""
    _native.die_when_closed(lifeline)
    borrowed = Socket(fileno=lifeline)
    borrowed.setblocking(False)
    with suppress(BlockingIOError):
        borrowed.recv(1)
        os._exit(1)
    borrowed.detach()


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
