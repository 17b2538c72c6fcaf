"""Small apps in many styles, in which each line that must be a finding says so after `#:`."""

import re
from pathlib import Path

import pytest

FLOCK = pytest.mark.linux("only /proc shows a lock by flock there, though on macOS fcntl does")


def read_cases():
    for path in sorted(Path(__file__).with_name("cases").iterdir()):
        _, *parts = re.split(r"^=== (.+)\n", path.read_text(), flags=re.M)
        for name, source in zip(parts[::2], parts[1::2], strict=True):
            marks = [FLOCK] * bool(re.search(r"flock\(.*#: exclusive", source))
            yield pytest.param(source, id=f"{path.stem}: {name}", marks=marks)


def marked(source):
    file, number = "main.py", 0
    for line in source.splitlines():
        file, number = (line[4:], 0) if line.startswith("--- ") else (file, number + 1)
        for kind in filter(None, line.partition("#: ")[2].split(", ")):
            yield f"{file}:{number}", kind


@pytest.mark.parametrize("source", list(read_cases()))
def test_the_findings_are_those_marked(audit, source):
    findings = audit(source)

    found, wanted = {(str(it.place), it.kind): it.text for it in findings}, set(marked(source))
    false_alarms = {key: found[key] for key in found.keys() - wanted}
    assert found.keys() == wanted, f"false alarms: {false_alarms}; missed: {wanted - found.keys()}"


def test_more_code_than_the_audit_may_follow_is_doubt(audit):
    findings = audit(
        """
        import forebay._audit.evaluator
        forebay._audit.evaluator.MOST_STEPS = 0
        TABLE = {"a": []}
        def view(key): return TABLE[key]
        """
    )

    assert {(it.kind, str(it)) for it in findings} == {
        (kind, "main.py:5 is where the audit ran out of time") for kind in ("state", "main thread")
    }
