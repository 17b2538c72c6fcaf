"""What a hook gets in place of gunicorn's arbiter and workers."""

import logging
import os
from collections.abc import Callable, Mapping
from typing import Any

from forebay._compat.gunicorn.names import GUNICORN
from forebay._extension import Log
from forebay._settings import Settings
from forebay._settings.address import TcpAddress, UnixAddress, parse_bind
from forebay._sizing.bounds import most_workers


class StandIn:
    def __init__(self, label: str, /, **attributes: Any) -> None:
        self._label = label
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> Any:
        label = vars(self).get("_label")
        raise AttributeError(f"under forebay, {label} has no {name!r}; have the hook do without it")

    def __repr__(self) -> str:
        return f"<{self._label.capitalize()} {vars(self).get('pid', '')}>"


class Handler(logging.Handler):
    """Sends `gunicorn.error` to forebay's log. Many apps borrow that logger's handlers."""

    def __init__(self, log: Log) -> None:
        super().__init__()
        self.log = log

    def emit(self, record: logging.LogRecord) -> None:
        levels = ("debug", "info", "warning", "error")
        try:
            self.log(levels[min(max(record.levelno // 10, 1), 4) - 1], self.format(record))
        except Exception:
            self.handleError(record)


def make_server(
    settings: Settings, given: Mapping[str, Any], pid: int, load: Callable[[], Any]
) -> StandIn:
    logger = logging.getLogger("gunicorn.error")
    methods = ("debug", "info", "warning", "error", "critical", "exception")

    def log_at(level: int | str, *arguments: Any, **options: Any) -> None:
        number = getattr(logging, level.upper(), logging.INFO) if isinstance(level, str) else level
        logger.log(number, *arguments, **options)

    log = StandIn(
        "log",
        **{name: getattr(logger, name) for name in methods},
        log=log_at,
        loglevel=logger.level,
        error_log=logger,
        access_log=logging.getLogger("gunicorn.access"),
    )
    cfg = _make_cfg(settings, given)
    app = StandIn("app", cfg=cfg, app_uri=settings.app, wsgi=load, callable=None)
    return StandIn(
        "server",
        pid=pid,
        log=log,
        cfg=cfg,
        app=app,
        address=cfg.address,
        num_workers=cfg.workers,
        timeout=cfg.timeout,
        proc_name=cfg.proc_name,
        LISTENERS=[],
    )


def make_worker(server: StandIn, pid: int, number: int) -> StandIn:
    shared = {name: getattr(server, name) for name in ("log", "cfg", "app", "timeout")}
    return StandIn("worker", pid=pid, ppid=server.pid, age=number, alive=True, **shared)


def _make_cfg(settings: Settings, given: Mapping[str, Any]) -> StandIn:
    values = {name: default for name, (_, _, default) in GUNICORN.items()} | dict(given)
    values.update(
        bind=list(settings.bind),
        workers=most_workers(settings) or settings.min_workers,
        threads=settings.threads if isinstance(settings.threads, int) else values["threads"],
        timeout=int(settings.timeout),
        graceful_timeout=int(settings.graceful_timeout),
        max_requests=settings.max_requests or 0,
        preload_app=settings.preload is not False,
        reload=settings.reload,
        chdir=settings.chdir or os.getcwd(),
        pidfile=settings.pid,
        loglevel=settings.log_level,
        proc_name=values["proc_name"] or settings.app,
    )
    return StandIn(
        "cfg",
        **values,
        settings={
            name: StandIn(name, value=it, get=lambda it=it: it) for name, it in values.items()
        },
        address=list(map(_address, settings.bind)),
        env={name: settings.env[name] for name in settings.env_assigned},
        worker_class_str=values["worker_class"],
        is_ssl=bool(settings.certfile),
    )


def _address(bind: str) -> object:
    address = parse_bind(bind).address
    if isinstance(address, TcpAddress):
        return tuple(address)
    return address.path if isinstance(address, UnixAddress) else address.descriptor
