"""What an expression may stand for: a live object, or one that the code has yet to make."""

from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

from forebay._introspect import ABSENT, class_name, is_a

_MOST_DEPTH = 3
_MOST_CONTENTS = 4


class Ref:
    __slots__ = (
        "cls",
        "contents",
        "depth",
        "lasts",
        "library",
        "member",
        "name",
        "original",
        "receiver",
        "scope",
        "value",
    )

    def __init__(
        self,
        value: Any = ABSENT,
        cls: type | None = None,
        name: str = "",
        lasts: bool = False,
        library: str = "",
    ) -> None:
        self.value = value
        self.cls = cls
        # As the app's code names it.
        self.name = name
        # It outlives a request.
        self.lasts = lasts
        # The package of the library's module or object through which it was reached.
        self.library = library
        # What a new list, or each position of a new tuple, holds.
        self.contents: Sequence[Sequence[Ref]] = ()
        # How far within those something lasts, or 0.
        self.depth = 0
        # Of a shallow copy: whose elements it has.
        self.original: Ref | None = None
        # Of an attribute: whose, and which.
        self.receiver: Ref | None = None
        self.member = ""
        # Of a function that is known only by its code: where it was defined.
        self.scope: Scope | None = None

    @property
    def key(self) -> tuple[object, ...]:
        """Hashing the value itself would run the app's code."""
        inner = tuple(ref.key for refs in self.contents for ref in refs)
        return id(self.value), id(self.cls), self.lasts, self.library, self.member, inner

    def kept_as(self, name: str) -> "Ref":
        """The same, once something that lasts has it."""
        if self.lasts or self is REQUEST:
            return self
        kept = self.named(name)
        kept.lasts = True
        return kept

    def named(self, name: str) -> "Ref":
        """A copy, without whose attribute it is."""
        copy = Ref(self.value, self.cls, name, self.lasts, self.library)
        copy.contents, copy.depth, copy.scope = self.contents, self.depth, self.scope
        copy.original = self.original
        return copy


# Whatever comes with a request: a parameter, or what a thread-local or a proxy stands for.
REQUEST = Ref(name="request")


class Scope:
    """One reading of a code object, with what its variables are known to be."""

    __slots__ = ("closure", "code", "known", "namespace", "outer", "variables")

    def __init__(
        self,
        code: CodeType,
        namespace: dict[str, Any],
        variables: dict[str, list[Ref]],
        closure: Sequence[Any] | None = None,
        outer: "Scope | None" = None,
    ) -> None:
        self.code = code
        self.namespace = namespace
        self.variables = variables
        # Free variables are in the live cells, or else in the scope that defines this code.
        self.closure = closure
        self.outer = outer
        # By the identity of an expression, which is kept alive with it.
        self.known: dict[int, tuple[object, list[Ref]]] = {}

    def binding_key(self) -> Iterator[object]:
        return ((name, *(ref.key for ref in refs)) for name, refs in self.variables.items())


def instance_of(cls: type, lasts: bool = False) -> Ref:
    """One that is not live."""
    return Ref(ABSENT, cls, class_name(cls), lasts)


def is_data(ref: Ref) -> bool:
    """Whether it is, or holds, something that lasts and can be changed."""
    if ref.lasts:
        return (
            ref.cls is not ModuleType and ref.cls is not FunctionType and not is_a(ref.value, type)
        )
    return any(is_data(each) for refs in ref.contents for each in refs)


def holding(*contents: Sequence[Ref]) -> Ref:
    """A new list of these elements or, given several, a tuple."""
    ref = Ref(cls=list)
    # Only what lasts matters, and deeper nesting says nothing more.
    kept = ([it for it in refs if it.lasts or 0 < it.depth < _MOST_DEPTH] for refs in contents)
    ref.contents = [refs[:_MOST_CONTENTS] for refs in kept]
    ref.depth = max((it.depth + 1 for refs in ref.contents for it in refs), default=0)
    return ref
