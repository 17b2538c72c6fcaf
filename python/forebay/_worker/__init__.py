"""A process that runs the app: WSGI threads, or one ASGI event loop."""

from forebay._app import LoadedApp
from forebay._settings import Settings
from forebay._worker.base import Worker

__all__ = ["Worker", "make_worker"]


def make_worker(loaded: LoadedApp, settings: Settings) -> Worker:
    """Import what the app's interface needs, and start nothing: a fork may follow."""
    if loaded.interface == "wsgi":
        from forebay._worker.wsgi import WsgiWorker

        return WsgiWorker(loaded.app, settings)

    from forebay._worker.asgi import AsgiWorker

    return AsgiWorker(loaded.app, settings)
