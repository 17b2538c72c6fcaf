"""Each incident is held against the fixed setting."""

from dataclasses import replace

import pytest

from bench import options, tables
from bench.catalogue import SECTIONS
from bench.result import Result
from bench.servers import FIXED, FOREBAY


def test_every_cell_runs_beside_the_fixed_setting():
    steps = list(options.parse(["--sections=incidents", "--cases=all"]).plan.steps())

    assert [step.servers[0].name for step in steps] == [FOREBAY, FIXED] * (len(steps) // 2)
    assert {step.case.ratio_mark for step in steps} == {0.95}


@pytest.mark.parametrize(
    ("fixed", "verdict"),
    [
        ({"score": 100}, "met"),
        ({"score": 101}, "**missed** (ratio)"),
        ({"score": None, "forfeit": "over the limit"}, "met"),
        ({"score": None, "failed": True}, "**not judged**"),
    ],
)
def test_no_harm_is_waived_only_if_the_fixed_setting_forfeits(fixed, verdict):
    ours = Result(95, {}, {"memory": True}, server=FOREBAY, case="leak", app="wsgi")

    judged, _ = tables.judge(SECTIONS["hungry"], [ours, replace(ours, server=FIXED, **fixed)])

    assert judged.verdict.startswith(verdict)
