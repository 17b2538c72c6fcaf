"""The blocks that begin with `if-*` or `for*`."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Mapping

from forebay._compat.uwsgi.entry import Entry, leading_number
from forebay._compat.uwsgi.lines import read_lines

ENDS = frozenset(("end", "endif", "end-if", "endfor", "end-for"))
OPENINGS = re.compile(
    r"for(-glob|-times|-readline)?|if(env|exists|plugin|dir)|if-directory"
    r"|if-(not-)?(opt|env|reload|hostname|hostname-match|exists|plugin|file|dir)"
)
_BUILT_IN = ("python", "gevent", "http", "corerouter", "router_http", "logfile", "cheaper_busyness")
_TESTS: dict[str, Callable[[str], object]] = {
    "exists": lambda path: os.access(path, os.R_OK),
    "file": os.path.isfile,
    "dir": os.path.isdir,
    "directory": os.path.isdir,
    "plugin": lambda name: name in _BUILT_IN,
    "hostname": lambda name: name == os.uname().nodename,
    "hostname-match": lambda pattern: re.search(pattern, os.uname().nodename),
}


def block_values(
    block: Entry, environ: Mapping[str, str], options: Mapping[str, str]
) -> Iterable[str | None]:
    """Each value of `%(_)` for which a line of the block counts. None leaves `%(_)` as it is.

    uWSGI asks anew for every line, so a line can end the condition that let it in.
    """
    if block.key.startswith("for"):
        return _loop(block)
    test = re.sub("^if-?(not-)?", "", block.key)
    found: str | None = block.value
    if test in ("env", "opt"):
        name, equals, wanted = block.value.partition("=")
        found = (environ if test == "env" else options).get(name)
        holds = found is not None and (not equals or found == wanted)
    elif test == "reload":
        found, holds = None, False
    else:
        try:
            holds = bool(_TESTS[test](block.value))
        except (re.error, OverflowError, RecursionError) as error:
            raise block.fault(f"{block.key} has a bad pattern: {error}") from None
    return [found] if holds != block.key.startswith("if-not-") else []


def find_paths(pattern: str) -> list[str]:
    """As C's `glob` with `GLOB_MARK`. With no match, the pattern stands for itself."""
    paths = (os.path.join(it, "") if os.path.isdir(it) else it for it in glob.glob(pattern))
    return sorted(paths) or [pattern]


def _loop(block: Entry) -> Iterable[str]:
    if block.key == "for-glob":
        return find_paths(block.value)
    if block.key == "for-times":
        return map(str, range(1, leading_number(block.value) + 1))
    if block.key == "for-readline":
        return read_lines(block.value, block.place)
    return filter(None, block.value.split(" "))
