"""What the code that starts the app does, which no live object shows afterwards."""

import os
import re
from collections.abc import Iterator
from types import CodeType

from forebay._audit import libraries
from forebay._audit.expressions import (
    Expr,
    constants_in,
    dotted,
    is_body,
    keywords_of,
    line_at,
    name_of,
    nested_in,
)
from forebay._audit.finding import Finding, Kind
from forebay._audit.own_code import OwnCode
from forebay._audit.phases import Phase
from forebay._audit.reading import Reading
from forebay._audit.refs import Scope
from forebay._introspect import class_name

_DRAWS = {name.rpartition(".")[2] for name in libraries.RANDOM_CALLS} | libraries.RANDOM_METHODS
_REMOVES = "removes data as each process starts or ends"


def find_in_start_up(reading: Reading, has_started: bool) -> Iterator[Finding]:
    own = reading.own
    yield from _find_draws(own, reading)
    yield from _find_defaults(own, reading)
    yield from _find_removals(own, reading)
    yield from _find_locals(own, reading)
    for code in () if has_started else own.codes_naming(libraries.STARTERS):
        if reading.phases.of(code) is Phase.LIFESPAN:
            for offset, call in _calls(reading, code):
                if name_of(call[1]) in libraries.STARTERS:
                    text = "starts background work in the lifespan"
                    yield Finding("state", own.place(code, offset), text)


def _calls(reading: Reading, code: CodeType) -> Iterator[tuple[int, Expr]]:
    for offset, call in reading.effects.calls_in(code):
        if not reading.effects.is_guarded_by(code, offset, "__main__"):
            yield offset, call


def _find_draws(own: OwnCode, reading: Reading) -> Iterator[Finding]:
    for code in own.codes_naming(_DRAWS):
        phase = reading.phases.of(code)
        if phase is Phase.REQUEST and reading.phases.is_called_by_import(code):
            phase = Phase.IMPORT
        if phase not in (Phase.IMPORT, Phase.LIFESPAN):
            continue
        scope = reading.any_scope_of(code)
        for offset, call in _calls(reading, code):
            if _is_a_draw(reading, scope, call) and not _is_overridden(reading, code, offset):
                yield _draw(own, code, offset, name_of(call[1]), phase is Phase.IMPORT)


def _find_defaults(own: OwnCode, reading: Reading) -> Iterator[Finding]:
    """Those that count, or are drawn for an object that lasts, such as the settings."""
    for code in filter(is_body, own.codes_naming({"Field", "field"})):
        if not _may_draw(code):
            continue
        is_live = reading.has_lasting_instance(code.co_name)
        for offset, call in reading.effects.calls_in(code):
            factory = dict(zip(keywords_of(call), call[2], strict=True)).get("default_factory")
            is_lambda = factory and type(factory[1]) is CodeType
            names = () if not factory else factory[1].co_names if is_lambda else [name_of(factory)]
            if "__next__" in names:
                yield Finding("state", own.place(code, offset), "keeps a counter")
            elif is_live is not None and (drawn := _DRAWS.intersection(names)):
                yield _draw(own, code, offset, min(drawn), is_live)


def _may_draw(code: CodeType) -> bool:
    names = (name for it in (code, *nested_in(code)) for name in it.co_names)
    return "__next__" in code.co_names or not _DRAWS.isdisjoint(names)


def _draw(own: OwnCode, code: CodeType, offset: int, name: str | None, is_import: bool) -> Finding:
    text = f"makes a value with {name} that would differ in each process"
    return Finding("one import" if is_import else "state", own.place(code, offset), text)


def _find_removals(own: OwnCode, reading: Reading) -> Iterator[Finding]:
    for code in own.codes_naming(libraries.DESTROYERS | libraries.DOUBTFUL_DESTROYERS):
        if (phase := reading.phases.of(code)) in (Phase.APART, Phase.REQUEST):
            continue
        for offset, call in _calls(reading, code):
            if dotted(call[1]).endswith(libraries.EXIT_TAKERS):
                if any(_destroys(("call", it, (), None), Phase.EXIT) for it in call[2]):
                    yield Finding("no overlap", own.place(code, offset), _REMOVES)
            elif _destroys(call, phase):
                kind: Kind = "one import" if phase is Phase.IMPORT else "no overlap"
                yield Finding(kind, own.place(code, offset), _REMOVES)


def _destroys(call: Expr, phase: Phase) -> bool:
    name, path = name_of(call[1]), dotted(call[1])
    if name in ("execute", "executescript"):
        return any(re.search(libraries.DESTRUCTIVE_SQL, text) for text in constants_in(call))
    if name in ("delete", "delete_many"):
        # Of a whole table, with no filter.
        is_all = path.endswith((".query.delete", ".all.delete"))
        return is_all or [it[0] for it in call[2] if not it[1]] == ["dict"]
    is_cleanup = name == "cleanup" and phase is Phase.EXIT
    return name in libraries.DESTROYERS or path in ("os.remove", "remove") or is_cleanup


def _find_locals(own: OwnCode, reading: Reading) -> Iterator[Finding]:
    """What a module puts in its own thread-local or context variable, only the main thread has."""
    for namespace, name in reading.inventory.globals:
        if class_name(type(namespace[name])) not in ("_local", "ContextVar"):
            continue
        writes = [
            (code, offset)
            for code in own.codes_naming({name})
            for kind, offset, subject, _ in reading.effects.all_of(code)
            for place in [subject[1] if subject[0] == "call" else subject]
            if place[0] == "attr" and name_of(place[1]) == name
            if kind == "set" or (kind == "evaluate" and place[2] == "set")
        ]
        if writes and all(is_body(code) for code, _ in writes):
            yield Finding("main thread", own.place(*writes[0]), f"sets {name} for one thread")


def _is_a_draw(reading: Reading, scope: Scope, call: Expr) -> bool:
    if (name := name_of(call[1])) not in _DRAWS:
        return False
    names = map(reading.evaluator.api_name, reading.evaluator.evaluate(scope, call[1]))
    return name in libraries.RANDOM_METHODS or not libraries.RANDOM_CALLS.isdisjoint(names)


def _is_overridden(reading: Reading, code: CodeType, offset: int) -> bool:
    """Whether it is only the default for a variable that is set."""
    line = line_at(code, offset)
    beside = (call for at, call in reading.effects.calls_in(code) if line_at(code, at) == line)
    names = (name for call in beside for name in constants_in(call) if name.isidentifier())
    return any(map(os.environ.get, names))
