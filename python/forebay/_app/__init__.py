"""Loads the user's app."""

from forebay._app.django import close_connection_pools, close_thread_connections, import_django_urls
from forebay._app.hooks import Hooks, load_hooks
from forebay._app.loader import LoadedApp, is_loading_app, load_app
from forebay._app.patching import describe_interface, detect_gevent, patching_warnings
from forebay._app.process import prepare_process, reseed_after_fork
from forebay._app.reloading import distrust_older_bytecode, imported_sources
from forebay._app.tracebacks import format_app_error

__all__ = [
    "Hooks",
    "LoadedApp",
    "close_connection_pools",
    "close_thread_connections",
    "describe_interface",
    "detect_gevent",
    "distrust_older_bytecode",
    "format_app_error",
    "import_django_urls",
    "imported_sources",
    "is_loading_app",
    "load_app",
    "load_hooks",
    "patching_warnings",
    "prepare_process",
    "reseed_after_fork",
]
