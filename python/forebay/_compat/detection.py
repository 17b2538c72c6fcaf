"""Tells whose file a path names, without running it."""

import os
import re
from typing import Literal

# Each is also the name of the package that translates that server's files.
Server = Literal["apache", "gunicorn", "uwsgi"]

_MOST_BYTES = 1024 * 1024
# nginx has some of these words too, but ends its lines with a semicolon.
_APACHE_LINE = (
    rb"(?im)^[ \t]*(<(VirtualHost|Directory|Location|IfModule)[ \t]"
    rb"|(WSGI[a-z]+|Include(Optional)?|LoadModule|ServerRoot|Listen)[ \t]+[^=:\s](?!.*;\s*$))"
)
# Neither TOML nor an ini has such a line.
_PYTHON_LINE = rb"(?m)^(import \w|from [\w.]+ import |def \w+\()"
_UWSGI_HEADING = rb"(?m)^[ \t]*\[uwsgi\]"


def whose_file(path: str) -> Server | None:
    if path.lower().endswith(".toml"):
        return None
    if _is_apache(path):
        return "apache"
    if _is_gunicorn(path):
        return "gunicorn"
    name, _ = split_section(path)
    is_uwsgi = name.lower().endswith(".ini") or re.search(_UWSGI_HEADING, _start(name))
    return "uwsgi" if is_uwsgi else None


def split_section(path: str) -> tuple[str, str]:
    """uWSGI's path may end with `:section`. The section is empty if none is named."""
    name, colon, section = path.rpartition(":")
    return (name, section) if colon and "/" not in section else (path, "")


def sets_control_socket(path: str) -> bool:
    return bool(re.search(rb"(?m)^[ \t]*control_socket *[:=]", _start(path.removeprefix("file:"))))


def _is_apache(path: str) -> bool:
    if path.lower().endswith((".py", ".ini")):
        return False
    # Without its NULs, UTF-16 reads as ASCII, and so gets its own error.
    content = _start(path).replace(b"\0", b"").lstrip(b"\xff\xfe").replace(b"\r", b"\n")
    return bool(re.search(_APACHE_LINE, content)) and b"\n[uwsgi]" not in b"\n" + content


def _is_gunicorn(path: str) -> bool:
    """As in gunicorn, the name need not end with `.py`."""
    if path.startswith(("python:", "file:")) or path.lower().endswith(".py"):
        return True
    start = _start(path)
    is_named_so = "gunicorn" in os.path.basename(path).lower() and os.path.isfile(path)
    return b"[uwsgi]" not in start and (is_named_so or bool(re.search(_PYTHON_LINE, start)))


def _start(path: str) -> bytes:
    """Empty if it cannot be read, or is a pipe, which reading would use up."""
    try:
        if not os.path.isfile(path):
            return b""
        with open(path, "rb") as file:
            return file.read(_MOST_BYTES).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return b""
