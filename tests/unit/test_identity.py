import json
import os
import pwd

import pytest

NOBODY = pwd.getpwnam("nobody")
SCRIPT = """
import json, os, sys
from forebay._settings.resolve import resolve_settings
from forebay._settings.sources import read_keywords
from forebay._errors import ForebayError
from forebay._supervisor.host.identity import drop_privileges

steps = [resolve_settings(read_keywords({"app": "a", **step})) for step in json.loads(sys.argv[1])]
try:
    for settings in steps:
        drop_privileges(settings)
except ForebayError as error:
    sys.exit(str(error))
print(json.dumps({
    "ids": [os.getuid(), os.geteuid(), os.getgid(), os.getegid()],
    "groups": os.getgroups(),
    "names": [os.environ.get(name) for name in ("HOME", "USER", "LOGNAME")],
    "sees_itself": not os.path.isdir("/proc/self") or os.access("/proc/self/environ", os.R_OK),
}))
"""

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")


@pytest.fixture
def drop(workspace):
    """Take each step in a new process, and return what it became or its error."""

    def run(*steps):
        result = workspace.python("-c", SCRIPT, json.dumps(steps), HOME="/old")
        return result.stderr if result.returncode else json.loads(result.stdout)

    return run


@needs_root
def test_a_user_brings_its_group_and_names(drop):
    became = drop({"user": "nobody"})

    assert became["ids"] == [NOBODY.pw_uid] * 2 + [NOBODY.pw_gid] * 2
    assert set(became["groups"]) == set(os.getgrouplist("nobody", NOBODY.pw_gid))
    assert became["names"] == [NOBODY.pw_dir, "nobody", "nobody"]
    assert became["sees_itself"]


@needs_root
def test_numbers_need_no_account(drop):
    became = drop({"user": 54321, "group": 54322})

    assert (became["ids"], became["groups"]) == ([54321, 54321, 54322, 54322], [54322])
    assert became["names"][0] == "/"


@needs_root
def test_a_group_alone_keeps_the_user(drop):
    became = drop({"group": 54322})

    assert (became["ids"], became["names"][0]) == ([0, 0, 54322, 54322], "/old")


@needs_root
def test_there_is_no_way_back(drop):
    error = drop({"user": "nobody"}, {"user": "nobody"}, {"user": "root"})

    assert error.startswith("cannot run as user root: Operation not permitted; start forebay as")


def test_the_present_user_changes_nothing(drop):
    assert drop({"user": os.geteuid(), "group": os.getegid()}) == drop({})
