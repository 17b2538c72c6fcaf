"""Debian's nginx in front of a server, with its stock parameter files."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.server import PATIENCE, short_directory

CONFIG = """
daemon off;
{user}
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    client_max_body_size 100m;
    {temporary}
    {http}
    server {{
        listen 127.0.0.1:{port}{tls};
        server_name site.test;
        {site}
    }}
}}
"""


def stock_parameters(nginx):
    """It may be installed, or only unpacked."""
    root = Path(nginx).resolve().parents[2]
    return root / "etc/nginx/uwsgi_params"


@contextmanager
def running_nginx(nginx, site, tls=False, http=""):
    """Yield its port. It inherits the socket, so that it is ready at once."""
    with short_directory() as directory, socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        listener.setblocking(False)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
        config = Path(directory, "nginx.conf")
        # Or its worker would be nobody, and could not enter the test's directories.
        user = "user root;" * (os.geteuid() == 0)
        config.write_text(
            CONFIG.format(
                user=user, temporary=temporary, port=port, tls=" ssl" * tls, site=site, http=http
            )
        )
        shutil.copy(stock_parameters(nginx), directory)
        with subprocess.Popen(
            [nginx, "-e", "stderr", "-p", directory, "-c", config],
            env=os.environ | {"NGINX": f"{descriptor};"},
            pass_fds=[descriptor],
        ) as process:
            listener.close()
            try:
                yield port
            finally:
                process.terminate()
                process.wait(PATIENCE)
