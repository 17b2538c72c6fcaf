"""Loads the user's app, and judges whether the process that holds it can be forked."""

from forebay._app.audit import ForkAudit
from forebay._app.connections import close_thread_connections
from forebay._app.loader import LoadedApp, is_loading_app, load_app
from forebay._app.preload import Preload, decide_preload
from forebay._app.process import prepare_process, reseed_after_fork
from forebay._app.tracebacks import format_app_error

__all__ = [
    "ForkAudit",
    "LoadedApp",
    "Preload",
    "close_thread_connections",
    "decide_preload",
    "format_app_error",
    "is_loading_app",
    "load_app",
    "prepare_process",
    "reseed_after_fork",
]
