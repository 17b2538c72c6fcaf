"""Prints the findings for the app in this directory, as JSON. It runs in a process of its own."""

import json
import os
import sys

from forebay._app import import_django_urls, load_app, prepare_process
from forebay._audit.audit import Audit
from forebay._settings.command_line import parse_command_line
from forebay._settings.resolve import resolve_settings

settings = resolve_settings(parse_command_line([]).given_with_app("main"), {})
prepare_process(settings)
audit = Audit(settings)
loaded = load_app(settings)
import_django_urls()
imported = set(sys.modules)
findings = audit.after_import(loaded, runs_lifespan=False)
print(
    json.dumps({"findings": findings, "imported": sorted(set(sys.modules) - imported)}), flush=True
)
getattr(loaded.module, "after_the_audit", lambda: None)()
os._exit(0)
