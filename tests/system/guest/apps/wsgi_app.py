"""The site's routes. Those of the `hungry` incident are here without Flask, to start sooner."""

import errno
import os
import time
from pathlib import Path

from bench.apps import incident_work as work
from bench.apps.work import burn


def wait_at_gate(name):
    while not os.path.exists(f"/var/lib/mysite/{name}"):
        time.sleep(0.2)


def try_to_write(folder):
    try:
        Path(folder, "written").touch()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "written"


def answer(path, query, body):
    match path:
        case "/gate":
            wait_at_gate(query)
        case "/write":
            return try_to_write(query).encode()
        case "/spool":
            return f"{os.readlink(f'/proc/self/fd/{body.fileno()}')}: {len(body.read())}".encode()
        case "/compute":
            burn(0.2)
        case "/look-for-files":
            for number in range(int(query)):
                os.access(f"/var/lib/mysite/{number:0250}", os.F_OK)
        case "/report":
            time.sleep(work.REPORT_WAITS[0])
            held = work.allocate(work.REPORT_MB * 1024)
            time.sleep(work.REPORT_WAITS[1])
            return held[:1]
        case "/leak":
            work.leak()
        case "/sleep":
            time.sleep(2)
        case "/upload":
            while body.read(65536):
                pass
        case "/download":
            return work.allocate(work.DOWNLOAD_KB)
    return Path(__file__).resolve().parents[1].name.encode()


def application(environ, start_response):
    reply = answer(environ["PATH_INFO"], environ["QUERY_STRING"], environ["wsgi.input"])
    start_response("200 OK", [("Content-Length", str(len(reply)))])
    return [reply]
