"""What the code that starts the app does, which no live object shows afterwards."""

import os
from collections.abc import Iterator
from types import CodeType

from forebay._audit import libraries
from forebay._audit.expressions import Expr, constants_in, dotted, line_at, name_of
from forebay._audit.finding import Finding, Kind
from forebay._audit.own_code import OwnCode
from forebay._audit.phases import Phase
from forebay._audit.reading import Reading
from forebay._audit.refs import Ref, Scope

_DRAWS = {name.rpartition(".")[2] for name in libraries.RANDOM_CALLS} | libraries.RANDOM_METHODS
_WATCHED = _DRAWS | libraries.STARTERS | {"atexit"}


def find_in_start_up(own: OwnCode, reading: Reading, has_started: bool) -> Iterator[Finding]:
    watched = _WATCHED - libraries.STARTERS if has_started else _WATCHED
    for code in [it for it in own.codes if not watched.isdisjoint(it.co_names)]:
        if (phase := reading.phases.of(code)) not in (Phase.IMPORT, Phase.LIFESPAN):
            continue
        scope = reading.any_scope_of(code)
        for offset, call in reading.effects.calls_in(code):
            if reading.effects.is_guarded_by(code, offset, "__main__"):
                continue
            place, name = own.place(code, offset), name_of(call[1])
            if _is_a_draw(reading, scope, call) and not _is_overridden(reading, code, offset):
                kind: Kind = "one import" if phase is Phase.IMPORT else "state"
                yield Finding(kind, place, f"draws a value of its own by {name}")
            elif name in libraries.STARTERS and phase is Phase.LIFESPAN and not has_started:
                yield Finding("state", place, "starts background work in the lifespan")
            elif (
                dotted(call[1]) == "atexit.register"
                and call[2]
                and _destroys(reading, scope, call[2][0])
            ):
                yield Finding("exclusive", place, "removes files when any process exits")


def _is_a_draw(reading: Reading, scope: Scope, call: Expr) -> bool:
    if name_of(call[1]) not in _DRAWS:
        return False
    names = map(reading.evaluator.api_name, reading.evaluator.evaluate(scope, call[1]))
    return name_of(call[1]) in libraries.RANDOM_METHODS or not libraries.RANDOM_CALLS.isdisjoint(
        names
    )


def _is_overridden(reading: Reading, code: CodeType, offset: int) -> bool:
    """Whether it is only the default for a variable that is set."""
    line = line_at(code, offset)
    beside = (call for at, call in reading.effects.calls_in(code) if line_at(code, at) == line)
    names = (name for call in beside for name in constants_in(call) if name.isidentifier())
    return any(map(os.environ.get, names))


def _destroys(reading: Reading, scope: Scope, handler: Expr) -> bool:
    def names_in(ref: Ref) -> tuple[str, ...]:
        entered = reading.evaluator.enter(ref, ())
        return entered.code.co_names if entered else (name_of(handler) or "",)

    refs = reading.evaluator.evaluate(scope, handler)
    return any(not libraries.DESTROYERS.isdisjoint(names_in(ref)) for ref in refs)
