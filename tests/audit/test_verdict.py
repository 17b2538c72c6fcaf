import pytest

from forebay._audit.finding import Finding, Place
from forebay._audit.verdict import decide

AUTOMATIC, ONE = (1, 256, 2048), (1, 1, None)


@pytest.fixture
def verdict(workspace):
    def judge(kinds, flags="", interface="wsgi", **variables):
        findings = [Finding(kind, Place("a.py", 7), "does so") for kind in kinds]
        return decide(workspace.settings(*flags.split(), **variables), interface, findings, 0)

    return judge


@pytest.mark.linux("elsewhere an app is not forked unless that is asked for")
@pytest.mark.parametrize(
    ("kinds", "flags", "most_workers", "threads", "is_serial", "is_preloaded"),
    [
        ([], "", None, AUTOMATIC, False, True),
        (["state"], "", 1, AUTOMATIC, False, False),
        (["state"], "-w 1", 1, ONE, False, False),
        (["state"], "--preload", 1, AUTOMATIC, False, True),
        (["no overlap"], "", 1, AUTOMATIC, False, False),
        (["exclusive"], "", 1, AUTOMATIC, False, False),
        (["main thread"], "", None, ONE, False, True),
        (["state", "shared data"], "", 1, AUTOMATIC, True, False),
        (["state", "main thread in a stream"], "", 1, ONE, False, False),
        (["no fork"], "", None, AUTOMATIC, False, False),
        (["one import"], "", None, AUTOMATIC, False, True),
        (["one import", "no fork"], "", 1, AUTOMATIC, False, False),
        (["one import"], "--no-preload", 1, AUTOMATIC, False, False),
        (["state", "shared data"], "-w auto", None, ONE, False, True),
        (["state", "shared data"], "--threads auto", 1, AUTOMATIC, False, False),
        (["state"], "-w 3", 3, ONE, False, True),
        (["no fork"], "--preload", None, AUTOMATIC, False, True),
    ],
)
def test_the_plan(verdict, kinds, flags, most_workers, threads, is_serial, is_preloaded):
    found = verdict(kinds, flags)

    assert (found.bounds.max_workers, found.bounds.threads) == (most_workers, threads)
    assert (found.bounds.is_serial, found.is_preloaded) == (is_serial, is_preloaded)


@pytest.mark.parametrize("interface", ["asgi", "gevent"])
def test_threads_are_a_question_only_where_requests_run_on_them(verdict, interface):
    assert verdict(["main thread", "shared data"], interface=interface).sentences == []


@pytest.mark.parametrize(
    ("kind", "way_out"),
    [("state", "--workers auto"), ("main thread", "--threads auto"), ("no fork", "--preload")],
)
def test_each_finding_names_its_line_and_the_option_that_overrules_it(verdict, kind, way_out):
    [limited] = verdict([kind]).sentences
    [overruled] = verdict([kind], way_out).sentences

    assert "as a.py:7 does so; " in limited
    assert limited.endswith(f"give {way_out}")
    assert overruled.endswith("although a.py:7 does so")


def test_only_background_work_is_pointed_to_a_side_process(workspace):
    def sentence(is_background):
        finding = Finding("state", Place("a.py", 7), "does so", is_background)
        return decide(workspace.settings(), "wsgi", [finding], 0).one_process

    assert "move it to a [[process]]" in sentence(True)
    assert "[[process]]" not in sentence(False)


def test_only_a_port_or_a_lock_rules_out_an_overlap_when_several_may_run(verdict):
    assert verdict(["no overlap"]).is_exclusive
    assert not verdict(["no overlap"], "-w auto").is_exclusive
    assert verdict(["exclusive"], "-w auto").is_exclusive


def test_web_concurrency_above_one_overrules(verdict):
    assert verdict(["state"], WEB_CONCURRENCY="3").bounds.max_workers == 3
    assert verdict(["state"], WEB_CONCURRENCY="1").overruled == ()


def test_one_worker_goes_against_nothing(verdict):
    assert verdict(["state", "main thread"], "-w 1").sentences == []


def test_a_name_cannot_forge_a_line():
    finding = Finding("state", Place("a\n.py", 1), "leaves thread \x1b[2J running")

    assert str(finding) == r"a\n.py:1 leaves thread \x1b[2J running"
