"""The errors by which a library says that it was called on the wrong thread."""

import re

from forebay._audit.finding import Finding
from forebay._audit.own_code import OwnCode

# Each from the start of its line, as a client's text may be in the message of another error.
_ERRORS = {
    r"ValueError: (signal|set_wakeup_fd) only works in main thread": "a signal",
    r"[\w.]*ProgrammingError: (\(.*\) )?SQLite objects created in a thread": "SQLite",
    r"RuntimeError: There is no current event loop in thread": "asyncio",
    r"RuntimeError: main thread is not in main loop": "Tk",
    r"greenlet\.error: [Cc]annot switch to a different thread": "a greenlet",
}


def find_wrong_thread(own: OwnCode, traceback: str) -> Finding | None:
    for error, source in _ERRORS.items():
        if re.search(f"^{error}", traceback, re.MULTILINE):
            frames = re.findall(r'File "(.*)", line (\d+)', traceback)
            places = [own.place_at(file, int(line)) for file, line in frames if own.has_file(file)]
            place = places[-1] if places else own.locate()
            return Finding("main thread", place, f"has failed on another thread, through {source}")
    return None
