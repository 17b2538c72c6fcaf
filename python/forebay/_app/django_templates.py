"""Django keeps compiled templates even with DEBUG, and relies on `runserver` to drop them.

Under `--reload` they are dropped before each request. Watching their directories instead would
restart the app for any file there, and one of them may be the whole project, with its database.
"""

import sys
from contextlib import suppress
from importlib import import_module


def uncache_django_templates() -> None:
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
