"""deploy/mysite.service, and the site that it runs."""

import json
import shutil
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path

PORT = 8000
# Only so that a failure ends. The emulator is some twenty times slower than its host.
PATIENCE = 180
CGROUP = Path("/sys/fs/cgroup/system.slice/mysite.service")
FOREBAY = "/srv/app/venv/bin/forebay"
_APPS = Path(__file__).with_name("apps")
_SITE = Path("/srv/app")
_DROP_IN = Path("/run/systemd/system/mysite.service.d/test.conf")


def eventually(condition):
    """Return the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.5)
    return value


def run(*command, check=True):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def counters(path):
    return {name: int(count) for name, count in map(str.split, path.read_text().splitlines())}


def begin(path, body=None, port=PORT):
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request("POST" if body else "GET", path, body)
    return connection


def finish(connection):
    """The text of a reply, which must be a 200."""
    try:
        reply = connection.getresponse()
        text = reply.read().decode()
    finally:
        connection.close()
    assert reply.status == 200, text
    return text


def get(path, **options):
    return finish(begin(path, **options))


class Service:
    def __init__(self):
        self._since = f"@{time.time():.6f}"

    def start(self, *overrides, app="wsgi", settings="", unit="mysite.service", check=True):
        """`overrides` are lines for a drop-in. Without them the unit is as shipped."""
        (_SITE / "forebay.toml").write_text(f'admin = "127.0.0.1:8001"\n{settings}')
        self.release("first", app)
        if overrides:
            _DROP_IN.parent.mkdir(exist_ok=True)
            _DROP_IN.write_text("\n".join(["[Service]", *overrides]))
            run("systemctl", "daemon-reload")
        return run("systemctl", "start", unit, check=check)

    def release(self, name, app="wsgi", ending=""):
        package = _SITE / "releases" / name / "mysite"
        package.mkdir(parents=True)
        (package / "wsgi.py").write_text((_APPS / f"{app}_app.py").read_text() + ending)
        (_SITE / "current").unlink(missing_ok=True)
        (_SITE / "current").symlink_to(package.parent)

    def systemctl(self, verb, *arguments, check=True):
        return run("systemctl", verb, "mysite.service", *arguments, check=check)

    def __getitem__(self, name):
        return self.systemctl("show", "--value", f"--property={name}").stdout.strip()

    def forebay(self, *arguments):
        """As an operator runs it: as root, and outside the sandbox."""
        return run(FOREBAY, *arguments, "--control-socket", "/run/mysite/control").stdout

    def status(self):
        return json.loads(get("/status.json", port=8001))

    def journal(self):
        return run("journalctl", "--unit=mysite", "--since", self._since, "--output=cat").stdout

    def processes(self):
        """Their names, by pid."""
        pids = (CGROUP / "cgroup.procs").read_text().split()
        return {int(pid): Path(f"/proc/{pid}/comm").read_text().strip() for pid in pids}

    def open_gate(self, name):
        """Let go whatever waits for this gate in the app."""
        Path("/var/lib/mysite", name).touch()

    def remove(self):
        run("systemctl", "stop", "mysite.socket", "mysite.service")
        self.systemctl("reset-failed", check=False)
        if self["DropInPaths"]:
            self.systemctl("revert")
        for folder in (_SITE / "releases", "/var/lib/mysite"):
            shutil.rmtree(folder)
