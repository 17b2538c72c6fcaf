"""`forebay check`: load the app as the server would, and print the plan without binding."""

import sys

from forebay._app import ForkAudit, decide_preload, load_app, prepare_process
from forebay._settings import Settings


def check(settings: Settings) -> None:
    for warning in settings.warnings:
        print(f"forebay: {warning}", file=sys.stderr)

    prepare_process(settings)
    audit = ForkAudit()
    interface = load_app(settings).interface
    preload = decide_preload(settings, audit.hazards())

    threads = settings.thread_count if interface == "wsgi" else "one event loop"
    plan = {
        "app": settings.app,
        "interface": interface.upper(),
        "addresses": ", ".join(settings.bind),
        "workers": settings.worker_count,
        "threads": f"{threads} per worker",
        "preload": f"{'yes' if preload.enabled else 'no'}: {preload.reason}",
    }
    for label, value in plan.items():
        print(f"{label:<11}{value}")
