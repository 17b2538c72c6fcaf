"""What Django needs from a server, besides being called."""

import sys
from contextlib import suppress
from importlib import import_module

from forebay._app.tracebacks import running_app_code


def import_django_urls() -> None:
    """Do nothing unless Django has been set up to serve. Raises `AppError`.

    Django imports its URLs, and so the views, only at the first request. A broken view would then
    pass for a good reload, and each new worker would keep its first requests waiting for an import.
    """
    if not {"django.core.handlers.base", "django.apps", "django.urls"} <= sys.modules.keys():
        return
    with running_app_code("import Django's ROOT_URLCONF"):
        settings = sys.modules["django.conf"].settings
        if sys.modules["django.apps"].apps.ready and getattr(settings, "ROOT_URLCONF", None):
            _ = sys.modules["django.urls"].get_resolver().url_patterns


def close_thread_connections() -> None:
    """Only the calling thread's: Django keeps a set for each, and reopens them on demand."""
    if database := sys.modules.get("django.db"):
        with suppress(Exception):
            database.connections.close_all()
    if cache := sys.modules.get("django.core.cache"):
        with suppress(Exception):
            cache.close_caches()


def close_connection_pools() -> None:
    """All threads share these."""
    if database := sys.modules.get("django.db"):
        with suppress(Exception):
            for connection in database.connections.all(initialized_only=True):
                if hasattr(connection, "close_pool"):
                    connection.close_pool()


def uncache_django_templates() -> None:
    """Django keeps compiled templates even with DEBUG, and relies on `runserver` to drop them.

    Under `--reload` they are dropped before each request. Watching their directories instead would
    restart the app for any file there, and one of them may be the whole project, with its database.
    """
    if signals := sys.modules.get("django.core.signals"):
        signals.request_started.connect(_drop_templates)


def _drop_templates(**_: object) -> None:
    # An engine that cannot be made must fail only the views that use it.
    with suppress(Exception):
        import_module("django.template.autoreload").reset_loaders()
        for engine in import_module("django.template").engines.all():
            # Jinja2 looks at its files again only with DEBUG.
            if hasattr(getattr(engine, "env", None), "auto_reload"):
                engine.env.auto_reload = True
