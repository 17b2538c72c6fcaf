"""What a function changes that outlives it, and what it does that needs the main thread."""

import sys
from collections import deque
from collections.abc import Hashable, Sequence, Set
from types import FunctionType, ModuleType

from forebay._audit import libraries
from forebay._audit.evaluator import Arguments, Evaluator
from forebay._audit.expressions import (
    WHOLE,
    Expr,
    Role,
    is_body,
    keywords_of,
    name_of,
    nested_in,
    root_of,
)
from forebay._audit.finding import Kind
from forebay._audit.first_use import FirstUse, mentions
from forebay._audit.refs import Ref, Scope, is_data
from forebay._audit.writes import Suspect, Write, Writes, is_fixed
from forebay._introspect import is_a

_MOST_CALLS_DEEP = 4
_CO_ASYNC = 0x80 | 0x200


class Changes:
    """Reads one function, and those to which it hands something that lasts."""

    def __init__(self, evaluator: Evaluator, locks: Set[str], local_caches: Sequence[str]) -> None:
        self._own = evaluator.own
        self._effects = evaluator.effects
        self._members = evaluator.members
        self._evaluator = evaluator
        self._local_caches = local_caches
        self.first_use = FirstUse(evaluator)
        self.writes = Writes(evaluator, self.first_use, locks)
        self._suspects: list[Suspect] = []
        self._followed: set[Hashable] = set()

    def find(self, scope: Scope) -> list[Suspect]:
        self._suspects, self._followed = [], set()
        self._evaluator.begin_function()
        self._read(scope, depth=0)
        return self._suspects

    def _read(self, scope: Scope, depth: int) -> None:
        code = scope.code
        is_class_body = is_body(code) and scope.outer is not None
        lasting = tuple(
            name
            for name, refs in scope.variables.items()
            if any(it.lasts or is_data(it) for it in refs)
        )
        if code.co_name in libraries.CONSTRUCTORS and scope.variables:
            # What it gives its object is worth knowing, as either may last.
            lasting += code.co_varnames[:1]
        for kind, offset, subject, value in self._effects.reaching_out(code, lasting):
            if kind == "set" and not is_class_body:
                self._handle_set(scope, offset, subject, value)
            elif kind == "evaluate" and subject[0] == "call":
                self._handle_call(scope, offset, subject, depth)
            elif kind == "evaluate":
                self._evaluator.evaluate(scope, subject)
            elif kind == "return" and depth == 0:
                self._handle_return(scope, subject)
        for nested in () if is_body(code) and not is_class_body else nested_in(code):
            self._read(Scope(nested, scope.namespace, {}, outer=scope), depth)

    def _handle_return(self, scope: Scope, value: Expr) -> None:
        if any(map(is_data, self._evaluator.evaluate(scope, value))):
            role = Role.NESTED | Role.MEMBER * ("self" in scope.variables)
            self._effects.add_role(role, [scope.code.co_name])

    def _handle_set(self, scope: Scope, offset: int, place: Expr, value: Expr | None) -> None:
        name, members = name_of(place), self._members
        values = None if value is None else (value,) if name else (place[2], value)

        def assign(slot: Hashable, lasts: bool) -> None:
            refs = self._evaluator.evaluate(scope, value) if value else []
            members.slots.add(slot, refs)
            if name and not lasts and any(map(is_data, refs)):
                self._effects.add_role(Role.MEMBER, [name])
            for ref in refs if lasts else ():
                members.on_lasting(ref.kept_as(name or ""))

        if place[0] in ("global", "variable"):
            is_global = place[0] == "global"
            if slot := (id(scope.namespace), name) if is_global else _cell_slot(scope, place[1]):
                assign(slot, lasts=True)
                self._judge(scope, Write(offset, place, place[1], name, values, True))
            return
        for holder in self._evaluator.evaluate(scope, place[1]):
            if members.is_of_request(holder):
                if name and value:
                    refs = [it for it in self._evaluator.evaluate(scope, value) if is_data(it)]
                    members.slots.add(members.slot_of(holder, name), refs)
                    self._effects.add_role(Role.MEMBER, [name] * bool(refs))
            elif name and (holder.lasts or self._own.has_class(holder.cls)):
                assign(members.slot_of(holder, name), holder.lasts)
            is_operator = place[0] == "item" and place[2][0] == "slice" and place[2] == WHOLE
            if not holder.lasts or (is_operator and not _is_container(holder.cls, value)):
                continue
            if holder.value is sys and name in ("stdout", "stderr"):
                self._suspect("main thread", scope, offset, "redirects the output")
            elif place[0] == "attr" and not self._is_a_librarys_own(holder):
                write = Write(offset, place, f"{holder.name}.{name}", name, values, True)
                self._judge(scope, write, holder)
            elif place[0] == "item" and self._keeps_data(holder, by_item=True):
                is_named = name is not None and is_fixed(place[1])
                guard = name or name_of(place[1])
                write = Write(offset, place, holder.name, guard, values, is_named)
                self._judge(scope, write, holder)

    def _handle_call(self, scope: Scope, offset: int, call: Expr, depth: int) -> None:
        evaluator, (_, target, given, _) = self._evaluator, call
        arguments = evaluator.arguments(scope, call)
        for callee in evaluator.evaluate(scope, target):
            name = evaluator.api_name(callee)
            self._check_threads(scope, offset, callee, name)
            if name == "builtins.setattr" and len(given) == 3 and given[1][0] == "const":
                self._handle_set(scope, offset, ("attr", given[0], given[1][1]), given[2])
            elif name in libraries.MUTATING_CALLS and given:
                for holder in arguments[0][1]:
                    is_attribute = name.endswith("attr") and holder.lasts
                    if is_attribute or self._keeps_data(holder, by_item=True):
                        self._judge(scope, Write(offset, given[0], holder.name, None, None))
            elif name == "importlib.import_module":
                evaluator.evaluate(scope, call)
            elif is_a(callee.value, type):
                self._check_class(scope, offset, callee.value)
            else:
                self._check_method(scope, offset, callee, call)
            self._follow(callee, arguments, depth)
        # A function that is handed over will be called, as a rule with the arguments after it.
        for index, (_, refs) in enumerate(arguments):
            for ref in refs:
                self._check_bound(scope, offset, ref, "")
                if ref.receiver and ref.member in libraries.MUTATORS:
                    self._check_method(scope, offset, ref, ("call", given[index], (), None))
                elif ref.cls is FunctionType:
                    self._follow(ref, _spread(arguments[index + 1 :]), depth)

    def _follow(self, callee: Ref, arguments: Arguments, depth: int) -> None:
        if depth >= _MOST_CALLS_DEEP or not any(any(map(is_data, refs)) for _, refs in arguments):
            return
        if scope := self._evaluator.enter(callee, arguments):
            key = (id(scope.code), *scope.binding_key())
            if key not in self._followed:
                self._followed.add(key)
                self._read(scope, depth + 1)

    def _check_method(self, scope: Scope, offset: int, method: Ref, call: Expr) -> None:
        holder, member = method.receiver, method.member
        if not holder or not self._is_mutator(holder, member, call):
            return
        if self._evaluator.own_function(method.value):
            return
        # As asyncio advises, it only keeps tasks from the collector while they run.
        if holder.cls is set and "add_done_callback" in scope.code.co_names:
            return
        place = call[1][1] if call[1][0] == "attr" else call[1]
        if not self._members.lineage(holder.cls).isdisjoint(self._local_caches) and holder.lasts:
            if not (member in ("set", "aset") and self._is_cache_fill(scope, offset, call)):
                text = f"keeps state in {holder.name}, a local-memory cache"
                self._suspect("state", scope, offset, text)
        elif self._keeps_data(holder, by_item=False):
            values = call[2] if member in libraries.FILLERS else None
            rebinds = bool(values) and self._replaces(scope, offset, place, call)
            write = Write(offset, place, holder.name, name_of(place), values, rebinds)
            self._judge(scope, write, holder)

    def _is_mutator(self, holder: Ref, member: str, call: Expr) -> bool:
        if member in libraries.MUTATORS_BY_KEYWORD:
            return any(keyword in libraries.MUTATING_KEYWORDS for keyword in keywords_of(call))
        return member in libraries.MUTATORS or any(
            libraries.MUTATORS_OF.get(name) == member for name in self._members.lineage(holder.cls)
        )

    def _replaces(self, scope: Scope, offset: int, place: Expr, call: Expr) -> bool:
        """Whether what it adds takes the place of what the last request added."""
        if name_of(call[1]) == "update":
            # Of a literal, the keys come first in each pair, or last and together.
            ends = (
                end for it in call[2] if it[0] == "dict" and it[1] for end in (it[1][0], it[1][-1])
            )
            keys = (it[1] for it in ends if it[0] == "const")
            if any(keywords_of(call)) or any(type(it) in (str, tuple) for it in keys):
                return True
        return self._has_called(scope, offset, name_of(place), "clear")

    def _has_called(self, scope: Scope, offset: int, holder: str | None, *methods: str) -> bool:
        earlier = (it[1] for at, it in self._effects.calls_in(scope.code) if at < offset)
        return any(name_of(it) in methods and mentions(it, holder) for it in earlier)

    def _is_cache_fill(self, scope: Scope, offset: int, call: Expr) -> bool:
        """Whether it stores what it has just missed, which any other process would compute too."""
        if len(call[2]) < 2 or (value := call[2][1])[0] == "const":
            return False
        cache = name_of(call[1][1])
        is_computed = value[0] == "call" and root_of(value)[0] != "variable"
        is_steady = self.first_use.variation(scope, value) is None
        return (
            self._has_called(scope, offset, cache, "get", "aget")
            and not mentions(value, cache)
            and (is_steady or (is_computed and not self.first_use.draws(scope, value)))
        )

    def _check_class(self, scope: Scope, offset: int, cls: type) -> None:
        for name in self._members.lineage(cls) & libraries.CLASSES.keys():
            kind, _, text = libraries.CLASSES[name]
            if kind == "state":
                self._suspect(kind, scope, offset, text)

    def _check_threads(self, scope: Scope, offset: int, callee: Ref, name: str) -> None:
        module = callee.value.__module__ if type(callee.value) is FunctionType else name
        if name == "asyncio.get_event_loop" and scope.code.co_flags & _CO_ASYNC:
            return
        if text := libraries.MAIN_THREAD_CALLS.get(name):
            self._suspect("main thread", scope, offset, text)
        elif type(module) is str and module.startswith(libraries.PLOTTERS):
            self._suspect("main thread", scope, offset, "draws on pyplot's one figure")
        elif callee.receiver:
            self._check_bound(scope, offset, callee.receiver, callee.member)

    def _check_bound(self, scope: Scope, offset: int, ref: Ref, method: str) -> None:
        if not ref.lasts or ref.cls is ModuleType:
            return
        bound = self._members.lineage(ref.cls) & libraries.THREAD_BOUND.keys()
        what = libraries.THREAD_BOUND_METHODS.get(method)
        if bound:
            what = libraries.THREAD_BOUND[min(bound)]
        # SQLite and an event loop refuse another thread even in turn.
        is_strict = what in ("SQLite connection", "event loop")
        if what and (is_strict or not self.writes.takes_a_lock(scope)):
            text = f"uses one {what}, {ref.name}, for all requests"
            self._suspect("main thread", scope, offset, text)

    def _keeps_data(self, holder: Ref, by_item: bool) -> bool:
        """Whether a change to it stays in this process."""
        if not holder.lasts or holder.cls is ModuleType or is_a(holder.value, type):
            return False
        if holder.cls is None:
            return not holder.library or (
                by_item and holder.library not in libraries.OUTSIDE_THE_PROCESS
            )
        lineage = self._members.lineage(holder.cls)
        if holder.library == "sys" or not lineage.isdisjoint(libraries.THREAD_BOUND):
            return False
        is_client = self._own.library_of(holder.cls) in libraries.OUTSIDE_THE_PROCESS
        return not is_client or not lineage.isdisjoint(libraries.HOLDERS)

    def _is_a_librarys_own(self, holder: Ref) -> bool:
        """What a client makes for each use, as far as can be told."""
        return holder.cls is None and holder.library in libraries.OUTSIDE_THE_PROCESS

    def _judge(self, scope: Scope, write: Write, holder: Ref | None = None) -> None:
        self._suspects += self.writes.judge(scope, write, holder)

    def _suspect(self, kind: Kind, scope: Scope, offset: int, text: str) -> None:
        self._suspects.append(Suspect(kind, scope.code, offset, text))


def _is_container(cls: type | None, added: Expr | None) -> bool:
    if cls is None:
        return added is not None and added[0] in ("list", "dict")
    return any(type.__subclasscheck__(it, cls) for it in (list, set, dict, deque, bytearray))


def _cell_slot(scope: Scope | None, name: str) -> Hashable | None:
    """Only a cell that is live now outlasts the call that made it."""
    while scope and name in scope.code.co_freevars:
        if scope.closure:
            return id(scope.closure[scope.code.co_freevars.index(name)]), name
        scope = scope.outer
    return None


def _spread(arguments: Arguments) -> Arguments:
    """`Thread(target=f, args=(a, b))` calls `f(a, b)`."""
    for keyword, refs in arguments:
        if keyword == "args":
            return [(None, list(each)) for ref in refs for each in ref.contents]
    return arguments
