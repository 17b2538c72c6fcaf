"""Apps of libraries that are not known to share nothing, wherever they are mounted."""

import gc
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from forebay._audit import libraries
from forebay._audit.finding import Finding
from forebay._audit.heap import Heap
from forebay._audit.own_code import OwnCode, is_app_class
from forebay._introspect import (
    class_attribute,
    is_a,
    is_standard,
    namespace_of,
    package_of,
    stored,
)

_INNER_NAMES = ("app", "_app", "application", "wsgi_app", "asgi_app", "inner", "__wrapped__")


def find_unknown_apps(own: OwnCode, heap: Heap, app: object) -> Iterator[Finding]:
    """Call it before the heap is narrowed to the app's own functions."""
    packages = []
    for cls in heap.classes():
        if not _takes_requests(class_attribute(cls, "__call__")[1]):
            continue
        # What adds to a framework's app is no middleware, although it holds a router.
        is_an_app = is_app_class(cls) or not all(map(_wraps, heap.exactly(cls)))
        if is_an_app and _is_unknown(package := own.library_of(cls)):
            packages.append(package)
    held = {
        id(value) for namespace in own.namespaces.values() for value in list(namespace.values())
    }
    for function in heap.exactly(FunctionType):
        is_reachable = function.__closure__ or function is app or id(function) in held
        if is_reachable and _takes_requests(function):
            package = package_of(function.__globals__.get("__name__"))
            is_own = own.has_file(function.__code__.co_filename)
            if _is_unknown(package) and not is_own and not _wraps(function):
                packages.append(package)
    if not is_a(app, FunctionType, MethodType, partial) and not _wraps(app):
        packages += filter(_is_unknown, [own.library_of(type(app))])
    for package in dict.fromkeys(packages):
        text = f"serves an app of {package}, which may keep state in memory"
        yield Finding("state", own.locate(package), text)


def _is_unknown(package: str) -> bool:
    return (
        package not in libraries.SHARED_NOTHING
        and package != "forebay"
        and not is_standard(package)
    )


def _takes_requests(value: Any) -> bool:
    if type(value) is MethodType:
        value = value.__func__
    if type(value) is not FunctionType:
        return False
    code = value.__code__
    if not 2 <= code.co_argcount <= 4:
        return False
    last = code.co_varnames[code.co_argcount - 2 : code.co_argcount]
    return last[1] == "start_response" or last == ("receive", "send")


def _is_app(value: Any) -> bool:
    if type(value) is partial:
        value = value.func
    return _takes_requests(value) or _takes_requests(class_attribute(type(value), "__call__")[1])


def _wraps(outer: Any) -> bool:
    """Middleware is looked through: the app inside it is on the heap too."""
    if type(outer) is FunctionType:
        inner = gc.get_referents(*outer.__closure__ or ())
        names = [it for it in outer.__code__.co_freevars if it in _INNER_NAMES]
        return bool(names) or "__wrapped__" in vars(outer) or any(map(_is_app, inner))
    values = [
        it
        for it in namespace_of(outer).values()
        if type(it) is not MethodType or it.__self__ is not outer
    ]
    return any(callable(stored(outer, name)) for name in _INNER_NAMES) or any(map(_is_app, values))
