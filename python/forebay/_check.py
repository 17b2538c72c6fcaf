"""`forebay check`: load the app as the server would, and print the plan without binding."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from forebay import _native
from forebay._app import (
    describe_interface,
    detect_gevent,
    import_django_urls,
    load_app,
    load_hooks,
    patching_warnings,
    prepare_process,
)
from forebay._audit.audit import Audit
from forebay._audit.verdict import decide
from forebay._certificate import read_certificate, read_roots
from forebay._control.display import format_memory, print_text
from forebay._errors import AppError, SettingsError
from forebay._extension import load_extension
from forebay._settings import Settings
from forebay._settings.config_file import with_line
from forebay._settings.model import Mount
from forebay._settings.mounts import with_mounts_checked
from forebay._settings.paths import absolute
from forebay._settings.processes import describe_process
from forebay._settings.routes import describe_route
from forebay._settings.schedule import BEFORE_START
from forebay._side.check import check_calls, check_commands
from forebay._side.programs import environment
from forebay._sizing.budget import check_memory, describe_budget
from forebay._state_directory import read_version


def check(settings: Settings) -> None:
    settings = _check_mounts(settings)
    _warn(settings.warnings)
    for files in settings.certificate_files:
        read_certificate(*files)
    for option, path in (("--client-ca", settings.client_ca), ("--acme-ca", settings.acme_ca)):
        if path:
            read_roots(option, path)
    if settings.domain and settings.state_dir:
        # It may be for the server's user alone.
        with suppress(OSError):
            read_version(settings.state_dir)

    file = settings.settings_file and absolute(settings.settings_file)
    prepare_process(settings)
    check_commands(settings.processes, environment(settings, os.getcwd(), sys.executable, ()), file)
    audit = Audit(settings)
    extension = load_extension(settings)
    before_import = partial(extension.before_import, None, lambda _, text: _warn([text]))
    loaded = load_app(settings, before_import)
    load_hooks(settings, extension)
    try:
        import_django_urls()
    except AppError as error:
        _warn([str(error)])
    interface = detect_gevent(loaded.interface, settings)
    _warn(patching_warnings(interface))
    findings = audit.after_import(loaded._replace(interface=interface), runs_lifespan=False)
    app_size = _native.process_memory(os.getpid())[2]
    verdict = decide(settings, interface, findings, app_size)
    check_memory(settings, app_size, verdict.is_preloaded)
    # Only now, or the audit would take what they import for the app's.
    check_calls(settings.processes, file)
    bounds = verdict.bounds
    _warn([*bounds.warnings, *verdict.overruled])

    threads = f"{bounds.describe_threads() or 'one event loop'} per worker"
    if bounds.is_serial:
        threads = f"in each worker, {bounds.describe_threads()}"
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
        "tls": "; ".join(f"{chain}, whose key matches" for chain, _ in settings.certificate_files),
        "domains": settings.domain
        and f"{', '.join(settings.domain)}, kept in {settings.state_dir}",
        "clients": settings.client_ca and f"checked against {settings.client_ca}",
        "static": _describe_mounts(settings.static),
        "internal": _describe_mounts(settings.internal),
        "cache": settings.cache and f"up to {format_memory(settings.cache_size)}",
        "routes": ", ".join(map(describe_route, settings.routes)),
        "processes": ", ".join(map(describe_process, settings.processes)),
        "warm-up": settings.warm_up and f"{', '.join(settings.warm_up)}, asked only at a start",
        "workers": _join(bounds.describe_workers(), verdict.one_process, bounds.reason),
        "threads": _join(threads, verdict.one_at_a_time, verdict.gil),
        "budget": budget,
        "preload": f"{'yes' if verdict.is_preloaded else 'no'}: {verdict.preload_reason}",
        "lifespan": interface == "asgi" and "read but not run, so a start may find more",
    }
    print_text("\n".join(f"{label:<11}{value}" for label, value in plan.items() if value))


def _check_mounts(settings: Settings) -> Settings:
    try:
        return with_mounts_checked(settings)
    except SettingsError as error:
        if not any(it.get("schedule") == BEFORE_START for it in settings.processes):
            raise with_line(error, settings.settings_file or "") from None
        _warn([f"{error}, unless a {BEFORE_START} process makes it"])
        return settings


def _describe_mounts(mounts: Sequence[Mount]) -> str:
    return ", ".join(f"{it['url'] or '/'} from {it['directory']}" for it in mounts)


def _join(*clauses: str | None) -> str:
    return "; ".join(filter(None, clauses))


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"forebay: {warning}", file=sys.stderr)
