"""What a code object does, as the extension reads it from the bytecode.

An expression is a tuple that begins with its form:

    ("const", value)  ("global", name)  ("variable", name)  ("import", name, level, names)
    ("attr", holder, name)  ("item", holder, key)  ("call", callee, arguments, keywords)
    (form, parts), for "list", "tuple", "dict", "slice", "either" and "mixed"

A local variable stands for what was assigned to it, so a "variable" is a parameter or a cell. What
is not known is "mixed" from no parts. `a += b` also sets the item `WHOLE` of `a`. An effect is one
of these:

    ("set", offset, place, value or None)  ("evaluate", offset, call or import, ())
    ("test", offset, condition, end)  ("return", offset, value, ())
"""

import opcode
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from forebay._native import BytecodeReader

Expr = tuple[Any, ...]
Effect = tuple[str, int, Any, Any]

WHOLE = ("slice", ())

_CO_NEWLOCALS = 0x02
_CO_VARARGS = 0x04
_CO_VARKEYWORDS = 0x08


class Role:
    """What a name may stand for, by which most effects are passed over.

    `Roles` in forebay-bytecode explains each. They are plain numbers, as `IntFlag` is slow.
    """

    NOTABLE, METHOD, HOLDER, NESTED, MEMBER, OWN, PASSING, TRANSIENT = (1 << it for it in range(8))


class Effects:
    def __init__(self) -> None:
        names = enumerate(opcode.opname[:256])
        opcodes = [(name, it in opcode.hasjrel, it in opcode.hasjabs) for it, name in names]
        common = tuple(getattr(opcode, "_common_constants", ()))
        self._reader = BytecodeReader(opcodes, common, _stack_effect)
        self.roles: dict[str, int] = {}
        # Those that have been given a further role since this was last cleared.
        self.new_names: set[str] = set()
        self._whole: dict[int, tuple[CodeType, list[Effect]]] = {}

    def all_of(self, code: CodeType) -> list[Effect]:
        if id(code) not in self._whole:
            self._whole[id(code)] = code, self._reader.read(code, None)
        return self._whole[id(code)][1]

    def add_role(self, role: int, names: Iterable[str]) -> None:
        roles = self.roles
        for name in names:
            if (before := roles.get(name, 0)) | role != before:
                roles[name] = before | role
                self.new_names.add(name)

    def reaching_out(self, code: CodeType, lasting: tuple[str, ...]) -> list[Effect]:
        """Only those that may change what outlives a call, as the `lasting` parameters do."""
        return self._reader.read(code, (self.roles, lasting))

    def reaches_out(self, code: CodeType, lasting: tuple[str, ...]) -> bool:
        """Whether it has any such effect, or code that is defined in it has."""
        return self._reader.reaches_out(code, self.roles, lasting)

    def calls_in(self, code: CodeType) -> Iterator[tuple[int, Expr]]:
        for kind, offset, subject, _ in self.all_of(code):
            if kind == "evaluate" and subject[0] == "call":
                yield offset, subject

    def assignments_in(self, code: CodeType) -> list[tuple[Expr, Expr]]:
        """Each place that is given a value, with that value."""
        return [(place, it) for kind, _, place, it in self.all_of(code) if kind == "set" and it]

    def returns_in(self, code: CodeType) -> list[Expr]:
        return [it for kind, _, it, _ in self.all_of(code) if kind == "return"]

    def tests_before(self, code: CodeType, offset: int) -> list[Expr]:
        return [it for kind, at, it, _ in self.all_of(code) if kind == "test" and at < offset]

    def is_guarded_by(self, code: CodeType, offset: int, *texts: str) -> bool:
        """Whether the instruction is under an `if` that compares something with one of these."""
        return any(
            kind == "test" and start < offset < end and not constants_in(test).isdisjoint(texts)
            for kind, start, test, end in self.all_of(code)
        )


def parts_of(expr: Expr) -> tuple[Expr, ...]:
    match expr[0]:
        case "const" | "global" | "variable" | "import":
            return ()
        case "attr":
            return (expr[1],)
        case "item":
            return expr[1:]
        case "call":
            return (expr[1], *expr[2])
    parts: tuple[Expr, ...] = expr[1]
    return parts


def walk(expr: Expr) -> Iterator[Expr]:
    """It and all that it is made from, each once."""
    pending, seen = [expr], {id(expr)}
    while pending:
        yield (expr := pending.pop())
        for part in parts_of(expr):
            if id(part) not in seen:
                seen.add(id(part))
                pending.append(part)


def name_of(expr: Expr) -> str | None:
    """The last name in a path, which for an item is its key, if that is a constant string."""
    match expr:
        case ("global" | "variable", str(name)) | ("attr", _, str(name)):
            return name
        case ("item", _, ("const", str(name))):
            return name
    return None


def dotted(expr: Expr) -> str:
    """The names on the path, with calls and items left out."""
    match expr[0]:
        case "global" | "variable" | "import":
            return str(expr[1])
        case "attr":
            return f"{dotted(expr[1])}.{expr[2]}".lstrip(".")
        case "item" | "call":
            return dotted(expr[1])
    return ""


def root_of(expr: Expr) -> Expr:
    while expr[0] in ("attr", "item", "call"):
        expr = expr[1]
    return expr


def is_new_instance(expr: Expr) -> bool:
    """Whether it is what a `__new__` or a metaclass gets from its base."""
    return expr[0] == "call" and name_of(expr[1]) in ("__new__", "__call__")


def constants_in(expr: Expr) -> set[str]:
    return {it[1] for it in walk(expr) if it[0] == "const" and type(it[1]) is str}


def keywords_of(call: Expr) -> tuple[str | None, ...]:
    """For each argument, its keyword or None."""
    _, _, arguments, keywords = call
    names = keywords[1] if keywords and type(keywords[1]) is tuple else ()
    return ((None,) * len(arguments) + names)[len(names) :]


def nested_in(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if type(constant) is CodeType]


def parameters_of(code: CodeType) -> tuple[str, ...]:
    starred = bool(code.co_flags & _CO_VARARGS) + bool(code.co_flags & _CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def is_body(code: CodeType) -> bool:
    """Of a module or a class, which runs once, where it stands."""
    return not code.co_flags & _CO_NEWLOCALS


def line_at(code: CodeType, offset: int) -> int:
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return next(lines, None) or code.co_firstlineno


def _stack_effect(number: int, argument: int, jumps: bool) -> int:
    # Before 3.13, an opcode that takes no argument must be given none.
    given = argument if number >= opcode.HAVE_ARGUMENT else None
    return opcode.stack_effect(number, given, jump=jumps)
