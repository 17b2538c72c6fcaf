"""Tells what a callable is from how it can be called, without calling it.

The count of required arguments decides: none for a factory, two for WSGI, three for ASGI. Being
async does not, since a plain function may return an awaitable. A wrapper that takes `*args` is
whatever it wraps.
"""

import gc
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any, Literal, NamedTuple

Kind = Literal["wsgi", "asgi", "asgi2", "factory", "async factory", "opaque", "other"]

FACTORY_NAMES = ("create_app", "make_app")

_WRAPPED_ATTRIBUTES = ("__wrapped__", "app", "application", "_app", "wsgi_app", "asgi_app")
_MAX_WRAPPERS = 8
_CO_VARARGS = 0x04
_CO_COROUTINE = 0x80


class _Parameters(NamedTuple):
    names: tuple[str, ...]  # Of the positional ones.
    required: int
    variadic: bool


def detect_kind(target: Any, depth: int = 0) -> Kind:
    """Return "opaque" if it takes any arguments, and nothing shows which it expects."""
    names, required, variadic = _parameters(target)
    is_async = _is_async(target)

    if required == 3 or (required < 3 and names[:3] == ("scope", "receive", "send")):
        return "asgi"
    if required == 2 and not (variadic and is_async):
        return "other" if is_async else "wsgi"
    if required < 2 and names[1:2] == ("start_response",):
        return "wsgi"
    if variadic:
        if getattr(target, "__name__", None) in FACTORY_NAMES:
            return "async factory" if is_async else "factory"
        if is_async or names[:1] == ("scope",):
            return "asgi"
        return _detect_wrapped(target, depth)
    if required == 0:
        return "async factory" if is_async else "factory"
    return "asgi2" if required == 1 and names[0] == "scope" else "other"


def accepts(target: Any, count: int) -> bool:
    names, required, variadic = _parameters(target)
    return required <= count and (variadic or count <= len(names))


def required_arguments(target: Any) -> tuple[str, ...]:
    names, required, _ = _parameters(target)
    return names[:required]


def _detect_wrapped(wrapper: Any, depth: int) -> Kind:
    if depth == _MAX_WRAPPERS:
        return "opaque"
    for name in _WRAPPED_ATTRIBUTES:
        if callable(inner := getattr(wrapper, name, None)):
            kind = detect_kind(inner, depth + 1)
            if kind in ("wsgi", "asgi") or (name == "__wrapped__" and "factory" in kind):
                return kind
            # A decorator may adapt a function of another shape, as Werkzeug's do.
            return "opaque"

    # Of the callables that it merely refers to, only one that is plainly an app counts.
    kinds: set[Kind] = set()
    for inner in _captured(wrapper):
        # Lazy proxies, such as Flask's `request`, raise when they are looked at.
        with suppress(Exception):
            if callable(inner) and _parameters(inner).names[:1] in ((), ("scope",), ("environ",)):
                kinds.add(detect_kind(inner, depth + 1))
    kinds &= {"wsgi", "asgi"}
    return kinds.pop() if len(kinds) == 1 else "opaque"


def _captured(wrapper: Any) -> Iterator[object]:
    if isinstance(wrapper, partial):
        yield from (wrapper.func, *wrapper.args)
    elif isinstance(wrapper, MethodType):
        yield from getattr(wrapper.__self__, "__dict__", {}).values()
    elif isinstance(wrapper, FunctionType):
        yield from map(wrapper.__globals__.get, wrapper.__code__.co_names)
        yield from gc.get_referents(*wrapper.__closure__ or ())
    else:
        yield from getattr(wrapper, "__dict__", {}).values()


def _is_async(target: Any) -> bool:
    while isinstance(target, partial):
        target = target.func
    if not isinstance(target, FunctionType | MethodType):
        target = type(target).__call__
    code = getattr(target, "__code__", None)
    return code is not None and bool(code.co_flags & _CO_COROUTINE)


def _parameters(target: Any) -> _Parameters:
    # A bare app starts noticeably sooner without importing `inspect`.
    if type(target) is FunctionType:
        code = target.__code__
        return _Parameters(
            code.co_varnames[: code.co_argcount],
            code.co_argcount - len(target.__defaults__ or ()),
            bool(code.co_flags & _CO_VARARGS),
        )

    import inspect

    try:
        parameters = inspect.signature(target, follow_wrapped=False).parameters.values()
    except (TypeError, ValueError):
        # Compiled code may have no signature.
        return _Parameters((), 0, variadic=True)
    positional = [
        each
        for each in parameters
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    return _Parameters(
        tuple(each.name for each in positional),
        sum(each.default is each.empty for each in positional),
        any(each.kind is each.VAR_POSITIONAL for each in parameters),
    )
