"""Become Debian's nginx, alone or in front of gunicorn. Options not named here go to gunicorn."""

import argparse
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from .client import LOOPBACK
from .machine import find_program

_BACKLOG = 2048


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("template", type=Path, help="whose words in capitals are filled in")
    parser.add_argument("port")
    parser.add_argument("--app", help="run it on gunicorn, behind nginx")
    parser.add_argument("--upstreams", default="", help="a file of servers to balance over")
    parser.add_argument("--tls", action="store_true")
    parser.add_argument("--file-cache", action="store_true")
    parser.add_argument("--proxy-cache", action="store_true")
    options, for_gunicorn = parser.parse_known_args()

    # The harness removes both folders.
    site, prefix = Path.home(), Path(tempfile.mkdtemp(prefix="nginx-"))
    template = options.template.read_text()
    fields = {
        # Root's worker would become `nobody`, who cannot enter the site's folder.
        "USER": "user root;" if os.geteuid() == 0 else "",
        "FILE_CACHE": "max=1000" if options.file_cache else "off",
        "PAGE_CACHE": "pages" if options.proxy_cache else "off",
        "SITE": str(site),
        "APP_SOCKET": str(prefix / "app"),
        "UPSTREAMS": options.upstreams,
        "LISTEN": options.port + (" ssl http2" if options.tls else ""),
        "FALLBACK": "proxy_pass http://app;" if options.app else f'root "{site}";',
    }
    if options.app:
        # Bound here, so that requests wait for gunicorn to start instead of failing.
        if "APP_PORT" in template:
            listener = socket.create_server((LOOPBACK, 0), backlog=_BACKLOG)
            fields["APP_PORT"] = str(listener.getsockname()[1])
        else:
            address = fields["APP_SOCKET"]
            listener = socket.create_server(address, family=socket.AF_UNIX, backlog=_BACKLOG)
        # The launcher ends it with the rest of the process group.
        command = [
            sys.executable,
            "-m",
            "gunicorn",
            options.app,
            f"--bind=fd://{listener.fileno()}",
        ]
        subprocess.Popen([*command, *for_gunicorn], pass_fds=[listener.fileno()])

    for script in options.template.parent.glob("*.js"):
        shutil.copy(script, prefix)
    (prefix / "nginx.conf").write_text(re.sub("|".join(fields), lambda w: fields[w[0]], template))
    nginx = find_program("nginx")
    os.execv(nginx, [nginx, "-e", "stderr", "-p", str(prefix), "-c", "nginx.conf"])


if __name__ == "__main__":
    main()
