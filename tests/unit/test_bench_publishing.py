"""A benchmark run is saved, resumed and published."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from bench import chart, load, options, report
from bench.catalogue import SECTIONS
from bench.errors import BenchError
from bench.publish import publish
from bench.result import Result
from bench.store import Sitting, Store

SITTING = Sitting(["--sections=cpu"], "two cores", {"granian": "2.8"})


def result(server, score, case="4-clients", **marks):
    return Result(score, {"Req/s": str(score)}, marks, server=server, case=case, app="wsgi")


def marked(name, text=""):
    return f"<!-- bench:{name} -->\n{text}\n<!-- /bench -->\n"


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "run")
    store.begin(SITTING)
    store.save("cpu.ours", [result("forebay", 6, cores=False)])
    store.save("cpu.peer", [result("uwsgi", 8, cores=True)])
    return store


@pytest.fixture
def page(tmp_path):
    (tmp_path / "README.md").write_text(marked("chart-workloads"))
    (tmp_path / "docs").mkdir()
    return tmp_path / "docs/benchmarks.md"


def test_a_result_comes_back_as_it_was_saved(store):
    saved = replace(result("forebay", 1.5, rate=True), reports=[load.Report({"streams": []})])

    store.save("overload.a", [saved])

    assert store.results("overload") == [saved]


def test_a_cell_is_skipped_only_if_it_has_every_server_and_did_not_fail(store):
    store.save("cpu.failed", [replace(result("forebay", None), failed=True)])

    assert store.has("cpu.ours", ["forebay"])
    assert not store.has("cpu.ours", ["forebay", "bjoern"])
    assert not store.has("cpu.failed", ["forebay"])
    assert not store.has("cpu.other", ["forebay"])


def test_the_options_of_resuming_are_no_part_of_the_selection():
    assert options.parse(["--resume", "run", "--mixed", "--apps", "wsgi"]).arguments == [
        "--apps",
        "wsgi",
    ]


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        ({"machine": "four cores"}, "machine from two cores to four cores"),
        ({"versions": {"granian": "3"}}, "granian from 2.8 to 3"),
    ],
)
def test_other_conditions_are_refused_or_else_reported(store, changed, complaint):
    store.begin(SITTING)
    with pytest.raises(BenchError, match=complaint):
        store.begin(replace(SITTING, **changed))
    assert complaint not in report.conditions(store)

    store.begin(replace(SITTING, **changed), allow_changes=True)

    assert complaint in report.conditions(store)


def test_a_folder_that_is_not_a_run_is_named(tmp_path):
    with pytest.raises(BenchError, match=r"run\.json cannot be read"):
        Store(tmp_path).sittings()


def test_publishing_replaces_only_what_is_marked(store, page, tmp_path):
    page.write_text(f"Before\n{marked('cpu', 'stale')}Between\n{marked('tls', '')}After\n")

    publish(store, tmp_path)
    once = page.read_text()
    publish(store, tmp_path)

    assert page.read_text() == once
    assert all(kept in once for kept in ("Before\n", "Between\n", "After\n", "Not measured."))
    assert "**missed** (cores)" in once
    assert "stale" not in once
    assert "](docs/chart-workloads.svg)" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("only", [[], ["cpu"]])
def test_publishing_keeps_other_sections_and_both_runs_conditions(store, page, tmp_path, only):
    misses = "| Section | Mark |\n| - | - |\n| tls | slow |\n| cpu | stale |"
    runs = "\n".join(
        f"<details><summary>09:00 UTC: {sections}</summary>\n\n{text}\n\n</details>"
        for sections, text in [("cpu, tls", "- Old machine."), ("cpu", "- A stale machine.")]
    )
    blocks = {"conditions": runs, "misses": misses, "cpu": "stale", "tls": "kept"}
    page.write_text("".join(marked(*block) for block in blocks.items()))

    publish(store, tmp_path, only)
    once = page.read_text()
    publish(store, tmp_path, only)

    assert page.read_text() == once
    assert all(kept in once for kept in ("UTC: tls<", "Old machine", "cores: cpu<", "slow", "kept"))
    assert once.count("**missed** (cores)") == 2
    assert "stale" not in once
    assert not list(tmp_path.glob("docs/*.svg"))
    with pytest.raises(BenchError, match="no results for tls"):
        publish(store, tmp_path, ["tls"])


@pytest.mark.parametrize("bad", [marked("cpus"), "<!-- bench:tls -->\nProse\n"])
def test_a_bad_marker_is_located_and_nothing_is_written(store, page, tmp_path, bad):
    page.write_text(text := f"Title\n{bad}{marked('cpu')}")

    with pytest.raises(BenchError, match=r"benchmarks\.md:2: "):
        publish(store, tmp_path)

    assert page.read_text() == text


def test_a_longer_bar_is_better_even_where_a_lower_score_is():
    results = [result("forebay", 4), result("gunicorn", None), result("granian", 1)]

    shares = [(bar.server, bar.share) for bar in chart.bars(SECTIONS["blocking"], results)]

    assert shares == [("granian", 1), ("forebay", 0.25), ("gunicorn", 0)]


def test_publishing_a_section_redraws_a_chart_that_has_no_other(store, page, tmp_path):
    store.save("overhead.a", [result("forebay", 6, case="64-connections", rate=False)])
    store.save("overhead.b", [result("granian", 8, case="64-connections")])
    page.write_text(marked("chart-overhead") + marked("chart-speed"))

    publish(store, tmp_path, ["overhead"])

    assert [path.name for path in tmp_path.glob("docs/*.svg")] == ["chart-overhead.svg"]
    words = list(ElementTree.parse(tmp_path / "docs/chart-overhead.svg").getroot().itertext())
    assert {"forebay", "75%", "missed a mark"} <= set(words)
