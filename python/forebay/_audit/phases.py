"""When a function can run: only as the app starts, or in a request too.

A function is taken to serve requests unless start-up code calls it, and nothing else names it or
is handed it. So one that a framework finds by name, or that nothing calls, counts.
"""

from collections.abc import Callable, Collection, Iterator
from enum import IntEnum
from functools import cached_property
from types import CodeType

from forebay._audit import libraries
from forebay._audit.evaluator import Evaluator
from forebay._audit.expressions import Expr, dotted, is_body, keywords_of, name_of, parts_of
from forebay._audit.refs import Scope

_MOST_CALLERS_DEEP = 12
_CO_GENERATOR = 0x20
_CO_ASYNC_GENERATOR = 0x200
_COLLECTIONS = ("list", "tuple", "dict", "either", "mixed")
_DISPATCHED = ("get", "post", "put", "patch", "delete", "dispatch", "handle", "save")


class Phase(IntEnum):
    # Such as a command or a hook.
    APART = 0
    IMPORT = 1
    EXIT = 2
    LIFESPAN = 3
    REQUEST = 4


class Phases:
    def __init__(
        self,
        evaluator: Evaluator,
        scope_of: Callable[[CodeType], Scope | None],
        factory: str | None,
        hooks: Collection[str],
        run_by_import: Collection[CodeType],
    ) -> None:
        """`scope_of` gives None for a function that is not live, and so ended with its definer."""
        self._own = evaluator.own
        self._effects = evaluator.effects
        self._evaluator = evaluator
        self._scope_of = scope_of
        self._declared = dict.fromkeys(hooks, Phase.APART) | {factory or "": Phase.IMPORT}
        self._run_by_import = set(map(id, run_by_import))
        self._known: dict[tuple[int, bool], Phase] = {}

    def of(self, code: CodeType, is_to_self: bool = False, depth: int = 0) -> Phase:
        """With `is_to_self`, a constructor counts as start-up: it is its object's."""
        key = id(code), is_to_self
        if key not in self._known:
            # A function that calls itself runs no later for that.
            self._known[key] = Phase.APART
            self._known[key] = self._find(code, is_to_self, depth)
        return self._known[key]

    def is_unused(self, code: CodeType) -> bool:
        """Whether it is a module's function that nothing calls, decorates or names."""
        return self.is_in_a_module(code) and not self.users_of(code)

    def users_of(self, code: CodeType) -> list[CodeType]:
        """The code that calls it or hands it to something."""
        users = {id(it): it for it in self._mentions.get(code.co_name, ())}.values()
        return [
            user
            for user in users
            if any(
                call is None or self._calls(user, call, code)
                for call, _ in self._uses(user, code, code.co_name)
            )
        ]

    def is_called_by_import(self, code: CodeType) -> bool:
        """Whether a module or the factory calls it, whatever else does."""
        users = (
            user
            for user in self._mentions.get(code.co_name, ())
            if is_body(user) or self._declared.get(user.co_name) is Phase.IMPORT
        )
        uses = (use for user in users for use in self._uses(user, code, code.co_name))
        return self.is_in_a_module(code) and any(call is not None for call, _ in uses)

    def is_in_a_module(self, code: CodeType) -> bool:
        parent = self._own.parents.get(id(code))
        return parent is not None and parent.co_name == "<module>"

    def is_in_generator(self, entry: CodeType, code: CodeType) -> bool:
        """Whether either is a generator function, or one names the first."""
        users = (entry, code, *self._mentions.get(entry.co_name, ()))
        return any(it.co_flags & _CO_GENERATOR and "<" not in it.co_name for it in users)

    def _find(self, code: CodeType, is_to_self: bool, depth: int) -> Phase:
        name = code.co_name
        if id(code) not in self._own.parents or depth == _MOST_CALLERS_DEEP:
            return Phase.REQUEST
        if (parent := self._own.parents[id(code)]) is None:
            return Phase.IMPORT
        if is_body(code) or (not is_body(parent) and self._scope_of(code) is None):
            outer = self.of(parent, is_to_self, depth + 1)
            takers = (use for _, use in self._uses(parent, code, name) if use is not None)
            return max([outer, *(use for use in takers if use in (Phase.EXIT, Phase.LIFESPAN))])
        if name in libraries.START_UP_METHODS or id(code) in self._run_by_import:
            return Phase.IMPORT
        # However it gets to the app, as by way of a factory.
        if "lifespan" in name and code.co_flags & _CO_ASYNC_GENERATOR:
            return Phase.LIFESPAN
        if name in self._declared and parent.co_name == "<module>":
            return self._declared[name]
        if name in libraries.CONSTRUCTORS:
            # A metaclass's is given the class's name, bases and attributes.
            if is_to_self or "bases" in code.co_varnames[: code.co_argcount]:
                return Phase.IMPORT
            name = parent.co_name
        elif name.startswith(("<", "__", "on_")) or (
            name in _DISPATCHED and parent.co_name != "<module>"
        ):
            takers = (use for _, use in self._uses(parent, code, "") if use is not None)
            return max(takers, default=Phase.REQUEST)

        phases = []
        for user in {id(it): it for it in (parent, *self._mentions.get(name, ()))}.values():
            for call, taken in self._uses(user, code, name):
                phase = self.of(user, is_to_self, depth + 1) if taken is None else taken
                if phase is Phase.REQUEST:
                    return phase
                if call is None or self._calls(user, call, code):
                    phases.append(phase)
        return max(phases, default=Phase.REQUEST)

    def _uses(
        self, user: CodeType, code: CodeType, name: str
    ) -> Iterator[tuple[Expr | None, Phase | None]]:
        """Each call of the function, or else the phase of whatever it is handed to."""

        def is_it(expr: Expr) -> bool:
            if expr[0] == "call" and name_of(_bare(expr[1])) in libraries.PLAIN_DECORATORS:
                return any(map(is_it, expr[2]))
            if expr[0] == "const":
                return expr[1] is code
            return expr[0] != "item" and name_of(expr) == name

        def has_it(expr: Expr) -> bool:
            return is_it(expr) or (expr[0] in _COLLECTIONS and any(map(has_it, parts_of(expr))))

        for kind, _, subject, value in self._effects.all_of(user):
            if kind == "evaluate" and subject[0] == "call":
                if is_it(subject[1]):
                    yield subject[1], None
                for keyword, argument in zip(keywords_of(subject), subject[2], strict=True):
                    if has_it(argument) and not is_it(subject):
                        yield None, _phase_of_taker(subject[1], keyword)
            elif kind == "set" and value and has_it(value) and name_of(subject) != code.co_name:
                is_import = name_of(subject) == name and is_it(value)
                if not is_import:
                    yield None, _phase_of_taker(subject, None)
            elif kind == "return" and has_it(subject) and not is_body(user):
                yield None, Phase.REQUEST

    def _calls(self, user: CodeType, callee: Expr, code: CodeType) -> bool:
        """Whether it is this function that is called, and not another's method of the same name."""
        if callee[0] != "attr" or (scope := self._scope_of(user)) is None:
            return True
        for ref in self._evaluator.evaluate(scope, callee):
            if (entered := self._evaluator.enter(ref, ())) and entered.code is code:
                return True
        # On something unknown, only a name that libraries use too may well be another's.
        return all(ref.cls is None for ref in self._evaluator.evaluate(scope, callee[1]))

    @cached_property
    def _mentions(self) -> dict[str, list[CodeType]]:
        found: dict[str, list[CodeType]] = {}
        for code in self._own.codes:
            for name in code.co_names + code.co_freevars:
                found.setdefault(name, []).append(code)
        return found


def _bare(callee: Expr) -> Expr:
    """`app.on_event` of `app.on_event("startup")`."""
    return _bare(callee[1]) if callee[0] == "call" else callee


def _phase_of_taker(taker: Expr, keyword: str | None) -> Phase:
    path = dotted(taker)
    if not libraries.LIFESPAN_TAKERS.isdisjoint((keyword, *path.split("."))):
        return Phase.LIFESPAN
    if path.endswith(libraries.EXIT_TAKERS):
        return Phase.EXIT
    return Phase.APART if path.endswith(libraries.APART_TAKERS) else Phase.REQUEST
