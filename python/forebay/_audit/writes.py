"""Whether a write to something that lasts is state, a request's data, or a value made once."""

from collections.abc import Iterator, Sequence, Set
from types import CodeType
from typing import NamedTuple

from forebay._audit.evaluator import Evaluator
from forebay._audit.expressions import Expr, is_body, is_new_instance, name_of, root_of
from forebay._audit.finding import Kind
from forebay._audit.first_use import FirstUse, alternatives_to, is_work, reads
from forebay._audit.refs import Ref, Scope

_LIFESPAN_EVENTS = ("lifespan.startup", "lifespan.shutdown")


class Suspect(NamedTuple):
    """It is a finding if the code can run in a request."""

    kind: Kind
    code: CodeType
    offset: int
    text: str
    # It changes the method's own object, as a constructor's helper may.
    is_to_self: bool = False
    # It only sets something back to None, as a helper that only tests call may.
    is_reset: bool = False
    # It makes a value that is the same each time: on first use, if callers test one of these.
    guards: frozenset[str] = frozenset()


class Write(NamedTuple):
    offset: int
    # The expression for what is written to, and its name in a finding.
    place: Expr
    label: str
    # What the code would test to see if it has been written: None if that differs at each call.
    guard: str | None
    # What is written. None for a removal.
    values: Sequence[Expr] | None
    is_rebinding: bool = False


class Writes:
    def __init__(self, evaluator: Evaluator, first_use: FirstUse, locks: Set[str]) -> None:
        self._own = evaluator.own
        self._effects = evaluator.effects
        self._members = evaluator.members
        self._first_use = first_use
        self._locks = locks
        # The identities of the containers that are filled on first use.
        self.filled_once: set[int] = set()

    def judge(self, scope: Scope, write: Write, holder: Ref | None) -> Iterator[Suspect]:
        code, first_use, values = scope.code, self._first_use, write.values
        if is_body(code) or self._effects.is_guarded_by(code, write.offset, *_LIFESPAN_EVENTS):
            return
        if values:
            values = [*values[:-1], *alternatives_to(write.place, values[-1])]
        is_checked = first_use.is_checked_before(code, write.offset, write.guard)
        if values and is_checked and is_new_instance(values[-1]):
            # What is done to the one instance is judged where it is done.
            self.filled_once.add(id(holder and holder.value))
            return
        variations = {first_use.variation(scope, value) for value in values or ()} - {None}
        builds_on_itself = any(reads(value, write.place) for value in values or ())
        is_reset, guards = False, frozenset[str]()
        if values and not variations and not builds_on_itself and not any(map(is_work, values)):
            is_librarys = holder and (holder.library or self._members.library_within(holder))
            if is_librarys and not self._is_read_elsewhere(code, write):
                # Such as an API key: every process sets the same before it uses it.
                return
            is_flag = write.is_rebinding and values[-1][0] in ("const", "global", "attr")
            if is_checked and (not is_flag or first_use.makes_a_value(code)):
                self.filled_once.add(id(holder and holder.value))
                return
            is_reset = values[-1][0] == "const" and values[-1][1] is None
            if write.is_rebinding and first_use.makes_a_value(code):
                guards = first_use.names_set_by(code)

        root = root_of(write.place)
        is_to_self = root[0] == "variable" and root[1:] == code.co_varnames[:1]
        text = f"keeps state in {write.label}"
        suspect = Suspect("state", code, write.offset, text, is_to_self, is_reset, guards)
        yield suspect
        # A running total in an object is no request's data. A global one is often read as the id.
        is_per_request = holder is None if builds_on_itself else "request" in variations
        is_once = is_checked and not first_use.compares_with_request(
            scope, write.offset, write.guard
        )
        is_open = write.is_rebinding and not is_once and not self.takes_a_lock(scope)
        if is_per_request and is_open and is_fixed(write.place):
            text = f"rebinds {write.label} for each request, with no lock"
            yield suspect._replace(kind="shared data", text=text)

    def _is_read_elsewhere(self, code: CodeType, write: Write) -> bool:
        """Whether another of the app's functions has the same key, as of a flag in `os.environ`."""
        key = name_of(write.place) if write.place[0] == "item" else None
        is_literal = bool(write.values) and all(it[0] == "const" for it in write.values or ())
        others = (it for it in self._own.codes if it is not code and not is_body(it))
        return key is not None and is_literal and any(key in it.co_consts for it in others)

    def takes_a_lock(self, scope: Scope) -> bool:
        names = {*scope.code.co_names, *scope.code.co_freevars}
        return "acquire" in names or not names.isdisjoint(self._locks)


def is_fixed(expr: Expr) -> bool:
    """Whether it is the same place for every request, and not one of a collection's many."""
    while expr[0] == "attr" or (expr[0] == "item" and name_of(expr)):
        expr = expr[1]
    return expr[0] in ("global", "variable", "import")
