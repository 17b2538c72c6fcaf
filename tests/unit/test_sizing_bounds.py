import pytest

from forebay import _native
from forebay._audit.verdict import decide
from forebay._errors import SettingsError
from forebay._sizing.bounds import choose_bounds
from forebay._sizing.budget import check_memory, describe_budget

M = 2**20
AUTOMATIC = (1, 256, 2048)


@pytest.fixture
def bounds(workspace):
    def choose(flags="", interface="wsgi", **variables):
        settings = workspace.settings(*flags.split(), **variables)
        return choose_bounds(settings, interface)

    return choose


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", (1, None, AUTOMATIC)),
        ("-w auto", (1, None, AUTOMATIC)),
        ("-w 3", (3, 3, (1, 1, None))),
        ("-w 2-4", (2, 4, AUTOMATIC)),
        ("-w 2-2", (2, 2, AUTOMATIC)),
        ("-w 3 --threads auto", (3, 3, AUTOMATIC)),
        ("-w 3 --threads 2-500", (3, 3, (2, 500, None))),
        ("--threads 5", (1, None, (5, 5, None))),
        ("--max-concurrency 10", (1, None, AUTOMATIC)),
        ("--max-concurrency 3000", (1, None, (1, 256, 3000))),
    ],
)
def test_workers_and_threads(bounds, flags, expected):
    assert bounds(flags)[:3] == expected
    assert bounds(flags).warnings == ()


def test_web_concurrency_is_only_a_ceiling(bounds):
    assert bounds(WEB_CONCURRENCY="4")[:3] == (1, 4, AUTOMATIC)
    assert bounds("-w 2-8", WEB_CONCURRENCY="4").max_workers == 8
    assert bounds("-w auto", WEB_CONCURRENCY="4").max_workers is None


def test_bad_web_concurrency_is_a_warning(workspace):
    settings = workspace.settings(WEB_CONCURRENCY="many")

    assert settings.web_concurrency is None
    assert settings.warnings[0].startswith("WEB_CONCURRENCY cannot be 'many' and is ignored")
    assert workspace.settings("-w2", WEB_CONCURRENCY="many").warnings == ()


@pytest.mark.parametrize(
    ("flags", "interface", "warning"),
    [
        ("--threads 4", "asgi", "--threads is unused"),
        ("-w 4 --max-concurrency 2", "asgi", "2 is below the 4 workers that --workers keeps"),
        ("-w 2 --threads 4-8 --max-concurrency 7", "wsgi", "7 is below the 8 threads"),
    ],
)
def test_options_that_undo_each_other(bounds, flags, interface, warning):
    (found,) = bounds(flags, interface).warnings

    assert warning in found


def test_the_budget_is_the_least_of_the_options_and_the_system(workspace, monkeypatch):
    monkeypatch.setattr(_native, "cpu_budget", lambda: 2.0)
    monkeypatch.setattr(_native, "memory_limit", lambda: 1536 * M)

    def budget(flags):
        return describe_budget(workspace.settings(*flags.split()))

    assert budget("--cpu-limit 8 --memory-limit 8G") == "8 cores and 1.5G"
    assert budget("--cpu-limit 1 --memory-limit 300M") == "1 core and 300M"
    monkeypatch.setattr(_native, "memory_limit", lambda: None)
    assert budget("") == "2 cores"


def test_workers_that_import_for_themselves_must_all_fit(workspace):
    settings = workspace.settings("-w", "3-8", "--memory-limit", "300M")

    check_memory(settings, 100 * M, is_preloaded=True)
    with pytest.raises(SettingsError, match=r"--memory-limit 300M .* 320M .* lower --workers"):
        check_memory(settings, 100 * M, is_preloaded=False)


@pytest.mark.parametrize(
    ("flags", "system", "is_preloaded"),
    [
        ("", 600, True),
        ("", 500, False),
        ("--memory-limit 500M", 600, False),
        ("--preload", 500, True),
        ("-w 2", 500, True),
    ],
)
def test_a_template_is_kept_only_if_it_fits(workspace, monkeypatch, flags, system, is_preloaded):
    monkeypatch.setattr(_native, "memory_limit", lambda: system * M)

    verdict = decide(workspace.settings(*flags.split()), "wsgi", [], 220 * M)

    assert verdict.is_preloaded == is_preloaded
    assert (
        is_preloaded or verdict.preload_reason == "500M has no room for a spare copy of a 220M app"
    )


def test_check_refuses_an_app_that_does_not_fit(workspace):
    result = workspace.forebay("check", "forebay._demo:app", "--memory-limit", "10M")

    assert result.returncode == 2
    assert result.stderr.startswith("forebay: --memory-limit 10M is below the ")
