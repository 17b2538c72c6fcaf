"""mysqlclient and PyMySQL."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from importlib import import_module
from typing import Any

from forebay._databases.claim import Driver
from forebay._databases.connecting import connect
from forebay._databases.gate import Address
from forebay._databases.libraries.common import address, uncount_after

_SERVER_IS_FULL = 1040
_USER_HAS_TOO_MANY = 1203
_USER_LIMIT_REACHED = 1226
# The client library's own, which quote an error that came before TLS had begun.
_CANNOT_CONNECT = (2002, 2026)
_LOST = (2006, 2013)


def wrap_mysqlclient(mysqldb: Any) -> None:
    driver, original = _driver(mysqldb, _has_ended), mysqldb.connect
    uncount_after(import_module("MySQLdb.connections").Connection, "close")

    @wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        by_position = ("host", "user", "password", "database", "port", "unix_socket")
        given = dict(zip(by_position, arguments, strict=False)) | keywords
        target = _address(*map(given.get, ("unix_socket", "host", "port", "user")))
        attempt = partial(original, *arguments, **keywords)
        return connect(driver, target, given.get("connect_timeout"), attempt)

    mysqldb.connect = mysqldb.Connect = mysqldb.Connection = wrapper


def wrap_pymysql(pymysql: Any) -> None:
    """Its `connect` is the class, which must stay one. The method also serves to reconnect."""
    driver, kind = _driver(pymysql, lambda it: not it.open), pymysql.connections.Connection
    original = kind.connect
    uncount_after(kind, "close")

    @wraps(original)
    def wrapper(self: Any, sock: object = None) -> None:
        def attempt(connection: Any) -> Any:
            original(connection, sock)
            return connection

        # A socket that the app has opened cannot be tried again.
        target = (
            _address(self.unix_socket, self.host, self.port, self.user) if sock is None else None
        )
        # A copy of one that is open would close its socket when collected.
        blank = None if self.open else copy(self)
        timeout = self.connect_timeout
        connect(
            driver, target, timeout, partial(attempt, self), another=lambda: attempt(copy(blank))
        )

    kind.connect = wrapper


def _driver(library: Any, is_closed: Callable[[Any], bool]) -> Driver:
    kind, base = library.OperationalError, library.MySQLError
    return Driver(
        lambda error: isinstance(error, base) and _says_full(*error.args[:2]),
        is_closed,
        partial(kind, _SERVER_IS_FULL),
    )


def _has_ended(connection: Any) -> bool:
    """mysqlclient calls a connection open even after it was lost."""
    return not connection.open or connection.errno() in _LOST


def _says_full(code: object = None, text: object = "") -> bool:
    if code in _CANNOT_CONNECT:
        return f"{_SERVER_IS_FULL} - " in str(text)
    # The same code stands for the limits by the hour. The setting's name is never translated.
    if code == _USER_LIMIT_REACHED:
        return "max_user_connections" in str(text)
    return code in (_SERVER_IS_FULL, _USER_HAS_TOO_MANY)


def _address(socket: object, host: object, port: object, user: object) -> Address:
    """It has no limit for each database, and a connection may change to another."""
    name = user.decode(errors="replace") if isinstance(user, bytes) else user
    return address(socket or host, port or 3306, name)
