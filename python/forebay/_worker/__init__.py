"""A process that runs the app: WSGI threads or greenlets, or one ASGI event loop."""

from collections.abc import Callable
from typing import Any

from forebay._app import Hooks
from forebay._audit.audit import Audit
from forebay._settings import Interface, Settings
from forebay._worker.base import Ends, Worker

__all__ = ["Ends", "Worker", "make_worker"]


def make_worker(
    app: Callable[..., Any], interface: Interface, hooks: Hooks, settings: Settings, audit: Audit
) -> Worker:
    """Import what the app's interface needs, and start nothing: a fork may follow."""
    if interface == "wsgi":
        from forebay._worker.wsgi import WsgiWorker

        return WsgiWorker(app, hooks, settings, audit)

    if interface == "gevent":
        from forebay._worker.gevent import GeventWorker

        return GeventWorker(app, hooks, settings, audit)

    from forebay._worker.asgi import AsgiWorker

    return AsgiWorker(app, hooks, settings, audit)
