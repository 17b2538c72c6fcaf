"""The course of `forebay capacity`: start the servers, measure each in turn, and report."""

import json
import os
import resource
import signal
import sys
import time
from contextlib import ExitStack, closing

from forebay import _native
from forebay._capacity.findings import Findings, gather
from forebay._capacity.report import render_report
from forebay._capacity.servers import Forebay, Rival, Server
from forebay._capacity.study import Study
from forebay._capacity.summary import summarise
from forebay._capacity.trial import Interrupted, Stop, Trial
from forebay._capacity.wording import say
from forebay._control.display import print_text, printable
from forebay._errors import ForebayError
from forebay._settings import Settings
from forebay._settings.display import describe_app

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_LEAST_TIME_TO_END = 0.4
# Of the duration. A process keeps its clocks through `exec`, so they may tell of another program.
_MOST_TIME_TO_BEGIN = 0.25
_TIME_TO_OBJECT = 3
_MOST_NAMED = 3
_FEW_FILES = 1024
_SLOW_START = 3


def run_capacity(settings: Settings, study: Study) -> None:
    """Raises `KeyboardInterrupt`, after the results, if a signal ended it."""
    _warn(settings, study)
    seconds_left, time_to_end = _divide_time(study.seconds)
    deadline = time.monotonic() + seconds_left
    trials: list[Trial] = []
    failure = None
    # The handlers stay until the servers have ended, and come only after forebay's is forked.
    with ExitStack() as handlers, ExitStack() as stack:
        servers: list[Server] = [stack.enter_context(closing(Forebay(settings)))]
        stop = Stop()
        for number in _STOP_SIGNALS:
            # Under nohup, SIGHUP is meant to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                handlers.callback(signal.signal, number, signal.signal(number, stop.ask))
        if study.against:
            servers.append(stack.enter_context(closing(Rival(study.against))))
        try:
            for server in servers:
                _await_start(server, deadline, stop)
            for server in servers:
                share = (deadline - time.monotonic()) / (len(servers) - len(trials))
                trials.append(Trial(server, study, stop))
                trials[-1].run(time.monotonic() + share - time_to_end)
                # The next may need its memory and its connections to a database.
                server.close()
        except Interrupted:
            pass
        except ForebayError as error:
            # A fault of the other server leaves forebay's results standing.
            if len(trials) < 2:
                raise
            failure = error
    if trials:
        _present(gather(describe_app(settings.app), study, trials, stop.is_asked), study)
    if failure:
        raise failure
    if stop.is_asked:
        raise KeyboardInterrupt


def _divide_time(seconds: float) -> tuple[float, float]:
    """Return what is left of them now that Python has started, and what ending a server needs."""
    pid = os.getpid()
    spent = time.process_time() + _native.waits_for_a_core(pid).get(pid, 0)
    spent = min(spent, _MOST_TIME_TO_BEGIN * seconds)
    # A machine that is slow to start a process is slow to end one.
    return seconds - spent, _LEAST_TIME_TO_END + spent / 2


def _warn(settings: Settings, study: Study) -> None:
    for warning in settings.warnings:
        say(f"warning: {warning}")
    if settings.cache or any(it.get("cache") or "rate_limit" in it for it in settings.routes):
        say("warning: the cache and rate limits are off, so every request reaches the app")
    if settings.certificate_files or settings.domain:
        say("warning: the load is plain HTTP, so the cost of TLS is left out")
    if settings.wake_socket:
        say("warning: --wake-socket is not used, so only the app itself can wake a parked request")
    if 0 <= (files := resource.getrlimit(resource.RLIMIT_NOFILE)[1]) < _FEW_FILES:
        say(f"warning: ulimit -n is {files}, which may limit the connections, and so the answer")
    if unsafe := list(dict.fromkeys(it.label for it in study.requests if it.method != "GET")):
        named = ", ".join(unsafe[:_MOST_NAMED]) + " and more" * (len(unsafe) > _MOST_NAMED)
        say(f"warning: {named} will be sent thousands of times, and may change the app's data")
        if sys.stderr and sys.stderr.isatty():
            say(f"starting in {_TIME_TO_OBJECT} s; press Ctrl-C to send nothing")
            time.sleep(_TIME_TO_OBJECT)


def _await_start(server: Server, deadline: float, stop: Stop) -> None:
    whose = "the command of --against" if isinstance(server, Rival) else "the server"
    mention_at = time.monotonic() + _SLOW_START
    while not server.is_ready():
        if stop.is_asked:
            raise Interrupted
        status = server.exit_status()
        if status is not None and isinstance(server, Forebay):
            error = ForebayError(server.output() or f"the server ended with status {status}")
            error.exit_status = status if status > 0 else 1
            raise error
        if status is not None:
            advice = "; it must stay in the foreground" * (status == 0)
            raise ForebayError(f"{whose} ended with status {status}{advice}\n{server.output()}")
        if time.monotonic() > deadline:
            raise ForebayError(
                f"{whose} was not serving on 127.0.0.1:{server.port} by the end of --duration"
                f"\n{server.output()}"
            )
        if time.monotonic() > mention_at:
            say(f"waiting for {whose} to start")
            mention_at = deadline
        time.sleep(0.02)


def _present(found: Findings, study: Study) -> None:
    if study.as_json:
        print_text(json.dumps(found, indent=2))
    else:
        print_text("\n".join(f"{name:<12}{printable(text)}" for name, text in summarise(found)))
    if study.report:
        try:
            with open(study.report, "w", encoding="utf-8", errors="replace") as file:
                file.write(render_report(found))
        except OSError as error:
            raise ForebayError(f"cannot write {study.report}: {error.strerror}") from None
        say(f"wrote {study.report}")
