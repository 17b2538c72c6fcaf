"""`forebay check`: load the app as the server would, and print the plan without binding."""

import sys
from collections.abc import Sequence
from functools import partial

from forebay import _native
from forebay._app import (
    ForkAudit,
    decide_preload,
    describe_interface,
    detect_gevent,
    import_django_urls,
    load_app,
    load_hooks,
    patching_warnings,
    prepare_process,
)
from forebay._certificate import read_certificate
from forebay._control.display import print_text
from forebay._errors import AppError
from forebay._extension import load_extension
from forebay._settings import Settings
from forebay._sizing import check_memory, choose_bounds, describe_budget, has_engineio


def check(settings: Settings) -> None:
    _warn(settings.warnings)
    if settings.certfile:
        read_certificate(settings.certfile, settings.keyfile)

    prepare_process(settings)
    audit = ForkAudit()
    extension = load_extension(settings)
    before_import = partial(extension.before_import, None, lambda _, text: _warn([text]))
    interface = load_app(settings, before_import).interface
    load_hooks(settings, extension)
    try:
        import_django_urls()
    except AppError as error:
        _warn([str(error)])
    interface = detect_gevent(interface, settings)
    _warn(patching_warnings(interface))
    hazards = audit.hazards()
    app_size = _native.resident_memory() or 0
    preload = decide_preload(settings, hazards, app_size)
    check_memory(settings, app_size, preload.enabled)
    bounds = choose_bounds(settings, interface, has_engineio())
    _warn(bounds.warnings)

    threads = f"{bounds.describe_threads() or 'one event loop'} per worker"
    if bounds.threads and bounds.threads.total:
        threads += f", and at most {bounds.threads.total} in all"
    budget = describe_budget(settings)
    if settings.max_concurrency:
        total = bounds.threads and bounds.threads.total
        most = min(settings.max_concurrency, total or settings.max_concurrency)
        budget += f"; at most {most} in the app at once"
    plan = {
        "app": settings.app,
        "interface": describe_interface(interface, settings),
        "addresses": ", ".join(settings.bind),
        "tls": settings.certfile and f"{settings.certfile}, whose key matches",
        "static": ", ".join(f"{it['url'] or '/'} from {it['directory']}" for it in settings.static),
        "routes": ", ".join(route["path"] or "/" for route in settings.routes),
        "workers": "; ".join([bounds.describe_workers(), *bounds.remarks(settings)]),
        "threads": threads,
        "budget": budget,
        "preload": f"{'yes' if preload.enabled else 'no'}: {preload.reason}",
    }
    print_text("\n".join(f"{label:<11}{value}" for label, value in plan.items() if value))


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"forebay: {warning}", file=sys.stderr)
