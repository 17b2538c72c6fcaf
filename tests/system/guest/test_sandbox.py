"""What the unit's sandbox forbids, and the features that it could break."""

import pwd
import re
from pathlib import Path

from service import FOREBAY, begin, eventually, finish, get

_SIDE_PROCESSES = """
[[process]]
name = "migrate"
command = ["touch", "/var/lib/mysite/migrated"]
schedule = "before-start"

[[process]]
name = "queue"
command = ["sh", "-c", "echo working as $(id -un); exec sleep infinity"]
"""
_PORT_80 = 'bind = "127.0.0.1:80"'


def credentials(service):
    """The distinct ids and capabilities of its processes."""

    def of(pid):
        status = Path(f"/proc/{pid}/status").read_text()
        uids, capabilities = re.findall(r"^(?:Uid|CapEff):\s(.*)", status, re.MULTILINE)
        return *{pwd.getpwuid(int(uid)).pw_name for uid in uids.split()}, int(capabilities, 16)

    return set(map(of, service.processes()))


def test_the_app_can_write_only_where_the_unit_says(service):
    service.start()
    expected = {
        **dict.fromkeys(["/var/lib/mysite", "/run/mysite", "/tmp", "/var/tmp"], "written"),
        **dict.fromkeys(["/dev/shm", "/run/lock"], "written"),
        **dict.fromkeys(["/srv/app/current", "/etc", "/var/log"], "EROFS"),
        "/home": "EACCES",
    }

    assert {folder: get(f"/write?{folder}") for folder in expected} == expected
    assert not Path("/tmp/written").exists()
    assert credentials(service) == {("mysite", 0)}


def test_an_upload_is_spooled_in_the_private_tmp(service):
    service.start()

    assert re.fullmatch(r"/tmp/\S+ \(deleted\): 5000000", get("/spool", body=bytes(5_000_000)))


def test_the_commands_and_the_log_see_into_a_slow_request(service):
    service.start(settings='slow-request = "1s"')
    in_flight = begin("/gate?request")

    eventually(lambda: "in wait_at_gate" in service.journal())
    assert "in wait_at_gate" in service.forebay("requests")
    assert "GET /gate" in service.forebay("status")
    assert re.search(r"% +sleep .* in wait_at_gate", service.forebay("profile", "--duration=2s"))

    service.open_gate("request")
    finish(in_flight)
    assert "cannot" not in service.journal()


def test_side_processes_run_and_stop_with_the_site(service):
    service.start(settings=_SIDE_PROCESSES)

    assert Path("/var/lib/mysite/migrated").exists()
    eventually(lambda: "working as mysite" in service.journal())

    service.systemctl("stop")
    assert service["Result"] == "success" and "Killing process" not in service.journal()


def test_the_capability_that_the_unit_names_opens_port_80(service):
    granted = (
        f"{key}=CAP_NET_BIND_SERVICE" for key in ("AmbientCapabilities", "CapabilityBoundingSet")
    )
    service.start(*granted, settings=_PORT_80)

    assert get("/", port=80) == "first"
    eventually(lambda: service.status()["memory"])
    assert "warning" not in service.journal()


def test_started_as_root_it_binds_and_then_becomes_its_user(service):
    service.start(
        "User=",
        "Group=mysite",
        "RuntimeDirectoryMode=0770",
        "CapabilityBoundingSet=CAP_NET_BIND_SERVICE CAP_SETUID CAP_SETGID CAP_DAC_OVERRIDE",
        "ExecStart=",
        f"ExecStart={FOREBAY} mysite.wsgi --chdir /srv/app/current --user mysite"
        " --control-socket /run/mysite/control",
        settings=_PORT_80,
    )

    assert credentials(service) == {("mysite", 0)}
    service.release("second")
    service.systemctl("reload")
    assert get("/", port=80) == "second"
    assert "warning" not in service.journal()
