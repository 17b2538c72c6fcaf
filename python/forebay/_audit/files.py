"""Files that the app uses as only one process, or one request at a time, can."""

from collections.abc import Iterator
from types import CodeType

from forebay._audit import libraries
from forebay._audit.expressions import Expr, dotted, keywords_of, name_of, walk
from forebay._audit.finding import Finding
from forebay._audit.phases import Phase
from forebay._audit.reading import Reading

_EXISTENCE = ("exists", "isfile", "is_file")
_READS = {"load", "loads", "read_text", "read_csv"}
# They keep nothing. /dev/shm is a directory like any other.
_DEVICES = ("/dev/null", "/dev/std", "/dev/fd/", "/dev/tty", "/dev/console", "/proc/")
_REWRITING = ("w", "wb", "wt", "w+", "wb+", "w+b", "r+", "rb+", "r+b")


def find_in_files(reading: Reading) -> Iterator[Finding]:
    own = reading.own
    for code in own.codes_naming(libraries.FILE_WRITES):
        if (phase := reading.phases.of(code)) <= Phase.IMPORT:
            continue
        names = {*code.co_names, *code.co_freevars}
        opens = "open" in names or not names.isdisjoint(libraries.PATH_WRITES | libraries.EXPORTS)
        start = own.place_at(code.co_filename, code.co_firstlineno)
        if opens and (saved := names & reading.state_names):
            # Its successor would load the file before the last change is in it.
            yield Finding("no overlap", start, f"saves {min(saved)} to a file")
        if phase is not Phase.REQUEST or not names.isdisjoint(libraries.FILE_LOCKS):
            continue
        if locks := names & reading.inventory.locks:
            text = f"guards a file with {min(locks)}, which other processes do not see"
            yield Finding("state", start, text)
        elif opens and not reading.phases.is_unused(code):
            for offset in _find_rewrites(reading, code):
                place, text = own.place(code, offset), "rewrites one file for all requests"
                yield from (Finding("state", place, text), Finding("shared data", place, text))


def _find_rewrites(reading: Reading, code: CodeType) -> Iterator[int]:
    scope, effects = reading.any_scope_of(code), reading.effects
    first_use = reading.changes.first_use
    for offset, call in effects.calls_in(code):
        path = _path_written_by(call)
        if path is None or any(part[0] == "mixed" and not part[1] for part in walk(path)):
            continue
        if any(map(_is_a_device, walk(path))):
            continue
        # One that is missing is made once, as a download is.
        tested = (name_of(it) for test in effects.tests_before(code, offset) for it in walk(test))
        if _READS.isdisjoint(code.co_names) and any(name in _EXISTENCE for name in tested):
            continue
        if first_use.variation(scope, path) is None or (
            not first_use.draws(scope, path) and _is_a_store(reading, code, path)
        ):
            yield offset


def _is_a_device(part: Expr) -> bool:
    return name_of(part) == "devnull" or (part[0] == "const" and str(part[1]).startswith(_DEVICES))


def _is_a_store(reading: Reading, code: CodeType, path: Expr) -> bool:
    """Whether it saves data under a name from its object, or one that its callers spell out."""
    roots = {part[1] for part in walk(path) if part[0] == "variable"}
    if not roots or {"dump", "dumps"}.isdisjoint(code.co_names):
        return False
    if reading.phases.is_in_a_module(code):
        calls = [
            dict(zip(code.co_varnames, call[2], strict=False))
            for user in reading.phases.users_of(code)
            for _, call in reading.effects.calls_in(user)
            if name_of(call[1]) == code.co_name
        ]
        given = (call.get(name, ("const",)) for call in calls for name in roots)
        return bool(calls) and all(it[0] in ("const", "global") for it in given)
    return roots == set(code.co_varnames[:1])


def _path_written_by(call: Expr) -> Expr | None:
    _, callee, arguments, _ = call
    name, keywords = name_of(callee), keywords_of(call)
    holder: Expr | None = callee[1] if callee[0] == "attr" else None
    first: Expr | None = arguments[0] if arguments and keywords[0] is None else None
    if dotted(callee) == "shelve.open":
        return first
    if name in libraries.PATH_WRITES:
        return holder
    if name in libraries.EXPORTS:
        # What a call gives may as well be a buffer.
        return first if first and first[0] != "call" else None
    modes = (at for at, it in enumerate(arguments) if it[0] == "const" and it[1] in _REWRITING)
    if name != "open" or (mode := next(modes, None)) is None:
        return None
    return first if mode else holder
