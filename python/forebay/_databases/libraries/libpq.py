"""psycopg and psycopg2."""

import os
from collections.abc import Callable, Mapping
from functools import partial, wraps
from operator import attrgetter
from typing import Any

from forebay._databases.claim import Driver
from forebay._databases.connecting import connect, connect_async
from forebay._databases.gate import Address
from forebay._databases.libraries.common import address, uncount_after
from forebay._databases.libraries.postgres import says_full

# With the connect timeout.
_Target = tuple[Address | None, object]


def wrap_psycopg(psycopg: Any) -> None:
    driver, parse = _driver(psycopg), psycopg.conninfo.conninfo_to_dict
    plain, asynchronous = psycopg.Connection, psycopg.AsyncConnection
    # A tracer may have wrapped each of the three already, so each is called as it is found.
    method, method_async = vars(plain)["connect"], vars(asynchronous)["connect"]
    function = psycopg.connect

    def target(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> _Target:
        return _target(parse, arguments[0] if arguments else keywords.get("conninfo"), keywords)

    @wraps(function)
    def module_wrapper(*arguments: Any, **keywords: Any) -> Any:
        attempt = partial(function, *arguments, **keywords)
        return connect(driver, *target(arguments, keywords), attempt)

    @wraps(plain.connect.__func__)
    def wrapper(cls: type, /, *arguments: Any, **keywords: Any) -> Any:
        attempt = partial(method.__get__(None, cls), *arguments, **keywords)
        return connect(driver, *target(arguments, keywords), attempt)

    @wraps(asynchronous.connect.__func__)
    async def wrapper_async(cls: type, /, *arguments: Any, **keywords: Any) -> Any:
        attempt = partial(method_async.__get__(None, cls), *arguments, **keywords)
        return await connect_async(driver, *target(arguments, keywords), attempt)

    plain.connect, asynchronous.connect = classmethod(wrapper), classmethod(wrapper_async)
    psycopg.connect = module_wrapper
    uncount_after(plain, "close")
    uncount_after(asynchronous, "close")


def wrap_psycopg2(psycopg2: Any) -> None:
    """Its connections are of a native class, so only the keeper and the collector see them end."""
    driver, parse, original = _driver(psycopg2), psycopg2.extensions.parse_dsn, psycopg2.connect

    @wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        target = _target(parse, arguments[0] if arguments else keywords.get("dsn"), keywords)
        # It returns before the server has answered, and its caller must not be blocked.
        is_async = keywords.get("async") or keywords.get("async_")
        return connect(driver, *target, partial(original, *arguments, **keywords), not is_async)

    psycopg2.connect = wrapper


def _driver(library: Any) -> Driver:
    kind = library.OperationalError
    return Driver(lambda it: isinstance(it, kind) and says_full(it), attrgetter("closed"), kind)


def _target(
    parse: Callable[[str], Mapping[str, Any]], dsn: Any, keywords: Mapping[str, Any]
) -> _Target:
    try:
        parsed = parse(dsn) if dsn else {}
    except Exception:
        # The driver will say what is wrong with it.
        return None, None

    def given(name: str, variable: str = "") -> Any:
        variable = variable or f"PG{name.upper()}"
        return keywords.get(name) or parsed.get(name) or os.environ.get(variable)

    host = given("host") or given("hostaddr") or given("service")
    # psycopg2 takes either name.
    database = keywords.get("database") or given("dbname", "PGDATABASE")
    return address(host, given("port") or 5432, given("user"), database), given("connect_timeout")
