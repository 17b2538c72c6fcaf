"""The audit's time beside the import's, on projects of 100,000 lines: `python -m bench.audit_cost`.

Each figure is the median of several fresh processes, with the bytecode already cached.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

LINES = 100_000
ROUNDS = 7

MEASURE = """
import json, os, sys, time
from forebay._app import import_django_urls, load_app, prepare_process
from forebay._audit.audit import Audit
from forebay._settings.command_line import parse_command_line
from forebay._settings.resolve import resolve_settings

settings = resolve_settings(parse_command_line([]).given_with_app(sys.argv[1]), {})
prepare_process(settings)
audit, began = Audit(settings), time.perf_counter()
loaded = load_app(settings)
import_django_urls()
imported = time.perf_counter()
findings = audit.after_import(loaded, runs_lifespan=False)
print(json.dumps([imported - began, time.perf_counter() - imported, len(findings)]), flush=True)
os._exit(0)
"""

FLASK_HEAD = """\
import logging
from flask import Blueprint, request

log = logging.getLogger(__name__)
pages = Blueprint("part{part}", __name__)
RATES = {{"standard": 20, "reduced": 5}}
"""
FLASK_UNIT = """

class Order{n}:
    def __init__(self, lines):
        self.lines, self.notes = lines, []

    def total(self, kind):
        self.notes.append(kind)
        return sum(price_{n}(line, RATES.get(kind, {n})) for line in self.lines)


def price_{n}(line, rate):
    amounts = {{}}
    for name, amount in line.items():
        if amount > {n}:
            amounts[name] = amount * (100 + rate) // 100
    return sum(amounts.values())


def describe_{n}(order, limit=10):
    rows = []
    for number, line in enumerate(order.lines[:limit]):
        rows.append(f"{{number}}: {{sorted(line)}}")
    return rows


@pages.post("/orders/{n}")
def order_{n}():
    order = Order{n}(request.get_json())
    log.info("order of %d lines", len(order.lines))
    return {{"total": order.total(request.args["kind"]), "rows": describe_{n}(order)}}
"""
FLASK_MAIN = """\
from importlib import import_module
from flask import Flask

app = Flask(__name__)
for part in range({parts}):
    app.register_blueprint(import_module(f"part{{part}}").pages, url_prefix=f"/{{part}}")
"""

DJANGO_HEAD = """\
from django import forms
from django.db import models
from django.http import JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views import View

STATES = [("open", "Open"), ("paid", "Paid")]
urlpatterns = []
"""
DJANGO_UNIT = """

class Order{n}(models.Model):
    state = models.CharField(max_length=10, choices=STATES)
    total = models.IntegerField(default=0)

    class Meta:
        app_label = "part{part}"

    def pay(self, amount):
        self.total -= amount
        if self.total <= 0:
            self.state = "paid"
        self.save(update_fields=["total", "state"])

    def describe(self):
        return {{"state": dict(STATES)[self.state], "total": self.total}}


class OrderForm{n}(forms.Form):
    amount = forms.IntegerField()

    def __init__(self, order, *arguments):
        super().__init__(*arguments)
        self.order = order
        self.fields["amount"].initial = order.total

    def clean_amount(self):
        amount = self.cleaned_data["amount"]
        if amount > self.order.total:
            raise forms.ValidationError("That is more than is owed.")
        return amount


class OrderView{n}(View):
    def get(self, request, number):
        rows = []
        for order in Order{n}.objects.filter(pk__gte=number)[:20]:
            rows.append(order.describe())
        return JsonResponse({{"rows": rows}})

    def post(self, request, number):
        order = get_object_or_404(Order{n}, pk=number)
        form = OrderForm{n}(order, request.POST)
        if not form.is_valid():
            return JsonResponse(form.errors, status=400)
        order.pay(form.cleaned_data["amount"])
        request.session["last"] = order.pk
        return JsonResponse(order.describe())


urlpatterns.append(path("{n}/<int:number>", OrderView{n}.as_view()))
"""
DJANGO_MAIN = """\
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import include, path

settings.configure(ROOT_URLCONF=__name__, SECRET_KEY="bench")
app = get_wsgi_application()
urlpatterns = [path(f"{{part}}/", include(f"part{{part}}")) for part in range({parts})]
"""

PROJECTS = {
    "Flask": (FLASK_HEAD, FLASK_UNIT, FLASK_MAIN),
    "Django": (DJANGO_HEAD, DJANGO_UNIT, DJANGO_MAIN),
}
_LINES_IN_A_MODULE = 500


def write_project(directory: Path, head: str, unit: str, main: str, lines: int = LINES) -> None:
    parts = lines // _LINES_IN_A_MODULE
    count = -(-_LINES_IN_A_MODULE // unit.count("\n"))
    for part in range(parts):
        units = (unit.format(part=part, n=part * count + n) for n in range(count))
        (directory / f"part{part}.py").write_text(head.format(part=part) + "".join(units))
    (directory / "main.py").write_text(main.format(parts=parts))


def measure(directory: Path, app: str) -> list[float]:
    """The seconds of the import and of the audit, and the number of findings."""
    command = [sys.executable, "-c", MEASURE, app]
    runs = [json.loads(subprocess.check_output(command, cwd=directory)) for _ in range(ROUNDS + 1)]
    return [statistics.median(column) for column in zip(*runs[1:], strict=True)]


def report(name: str, directory: Path, app: str) -> None:
    load, audit, findings = measure(directory, app)
    times = f"import {load * 1000:.0f} ms, audit {audit * 1000:.0f} ms"
    print(f"{name}: {times}, ratio {audit / load:.2f}, {findings:.0f} findings")


def main() -> None:
    """With APP, it measures the project in the current directory instead."""
    if sys.argv[1:]:
        return report(sys.argv[1], Path.cwd(), sys.argv[1])
    for name, texts in PROJECTS.items():
        with tempfile.TemporaryDirectory() as directory:
            write_project(Path(directory), *texts)
            report(name, Path(directory), "main:app")
    return None


if __name__ == "__main__":
    main()
