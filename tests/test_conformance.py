"""The black-box suite in conformance/, run against each kind of worker."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

RUN = Path(__file__).parent / "conformance" / "run"
FOREBAY = [sys.executable, "-m", "forebay", "{app}", "--bind", "127.0.0.1:{port}"]
SLOW = pytest.mark.slow

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="the conformance suite needs Linux, for /proc and prctl"
)


@pytest.mark.parametrize("group", ["http", "gateway", pytest.param("faults", marks=SLOW)])
@pytest.mark.parametrize(
    ("interface", "options"),
    [
        pytest.param("wsgi", [], id="wsgi"),
        pytest.param("wsgi", ["--threads", "1"], id="wsgi-one-thread", marks=SLOW),
        pytest.param("wsgi", ["--interface", "gevent"], id="gevent"),
        pytest.param("asgi", ["--loop", "uvloop"], id="asgi-uvloop"),
        pytest.param("asgi", ["--loop", "asyncio"], id="asgi-asyncio", marks=SLOW),
    ],
)
def test_every_case_passes(interface, options, group):
    command = [sys.executable, RUN, "--interface", interface, "--group", group, "--"]

    with subprocess.Popen(
        [*command, *FOREBAY, *options], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as runner:
        try:
            output, _ = runner.communicate()
        finally:
            runner.terminate()  # if this test times out; a kill would leave the server running

    assert runner.returncode == 0, output
    assert re.search(r"^[1-9]\d* passed, 0 failed$", output, re.MULTILINE), output
