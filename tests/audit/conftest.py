import json
import re
import textwrap
from pathlib import Path

import pytest

from forebay._audit.finding import Finding
from tests.unit.conftest import workspace  # noqa: F401

APP = "\ndef app(environ, start_response): ...\n"


@pytest.fixture
def audit(workspace):  # noqa: F811
    """Audit main.py, which is given an app if it has none. `--- NAME` begins another file."""

    def find(source, **variables):
        main, *others = re.split(r"^--- (\S+)\n", textwrap.dedent(source), flags=re.M)
        has_app = re.search(r"^(app|application) =|def (app|create_app)\(", main, re.M)
        workspace.write("main.py", main + APP * (not has_app))
        for name, text in zip(others[::2], others[1::2], strict=True):
            workspace.write(name, text)
        script = Path(__file__).with_name("findings.py").read_text()
        answer = json.loads(workspace.output_of(script, **variables).splitlines()[-1])
        assert set(answer["imported"]) <= {"dis", "socket", "selectors"}
        return [Finding.from_json(each) for each in answer["findings"]]

    return find
