"""What kind of time a sample is, from its thread's state and from where it was."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# Each as a share of a route's time is described, and as a line is marked.
KINDS = {
    "queue": ("in the queue", "queue"),
    "computing": ("computing", "computing"),
    "interpreter": ("waiting for the interpreter", "interpreter"),
    "database": ("waiting on a database", "database"),
    "orm": ("computing for database queries", "database"),
    "io": ("waiting on other I/O", "I/O"),
    "lock": ("waiting on a lock", "lock"),
    "sleep": ("sleeping", "sleep"),
    "handover": ("passing to and from a thread", "thread"),
    "blocking": ("blocking the event loop", "blocking"),
}
_DATABASE_LIBRARY = re.compile(
    r"(django/db|sqlalchemy|sqlmodel|flask_sqlalchemy|peewee|playhouse|pony|tortoise|databases"
    r"|psycopg\w*|asyncpg|aiopg|pg8000|MySQLdb|pymysql|aiomysql|asyncmy|mysql|mariadb|sqlite3"
    r"|aiosqlite|oracledb|pymssql|pymongo|motor|mongoengine|redis|valkey|cassandra)[/.]"
)
# A driver in C has no frames, so only the line that calls it can tell.
_DRIVER_CALL = re.compile(
    r"\.(execute(many|script)?|fetch(one|many|all|row|val)|commit|rollback|callproc)\("
    r"|\b(psycopg2|sqlite3|MySQLdb|Database)\.connect\("
)
# Where a framework takes a request on its way to the view.
_DISPATCH = re.compile(
    r"django/(core/handlers/(base|exception)|utils/deprecation).py:.*"
    r"|django/core/handlers/[aw]sgi.py:(__call__|handle|process_request|run_get_response)"
    r"|(starlette|fastapi)/(middleware/.*|applications.py|routing.py|_exception_handler.py)"
    r":(__call__|app|handle|wrapped_app|call_next|coro)"
    r"|flask/app.py:(__call__|wsgi_app|full_dispatch_request|dispatch_request)"
)
_LOCKING = re.compile(r"^(async )?with\b|\.acquire\(")
_WAITING = re.compile(r"\b(sleep|wait|join|select|poll|connect|recv\w*|read\w*|send\w*)\(")


class Line(NamedTuple):
    file: str
    number: int
    function: str
    is_own: bool
    # Only of the app's own lines, and of the last in a stack.
    source: str

    @property
    def within_library(self) -> str:
        """Its file's path from the folder that it is imported from."""
        return re.sub(r"^.*/((site|dist)-packages|lib/python[0-9.]+t?)/", "", self.file)

    @property
    def library(self) -> str:
        path = self.within_library
        return "django.db" if path.startswith("django/db/") else re.split(r"[/.]", path)[0]

    @property
    def is_dispatch(self) -> bool:
        place = f"{self.within_library}:{self.function}"
        return not self.is_own and bool(_DISPATCH.fullmatch(place))

    @property
    def is_of_a_database(self) -> bool:
        return not self.is_own and bool(_DATABASE_LIBRARY.match(self.within_library))


def without_dispatch(stack: tuple[Line, ...]) -> tuple[Line, ...]:
    """Middleware that has only passed the request on is not where its time goes."""
    last = max((index for index, line in enumerate(stack) if line.is_dispatch), default=-1)
    return stack[last + 1 :] or stack[-1:]


def below_the_app(stack: Sequence[Line]) -> Sequence[Line]:
    """What the app's last line has called."""
    owns = (index for index, line in enumerate(stack) if line.is_own)
    return stack[max(owns, default=-1) + 1 :]


def is_in_a_query(stack: Sequence[Line]) -> bool:
    return any(line.is_of_a_database for line in below_the_app(stack)) or _calls_a_driver(stack)


def kind_of(stack: Sequence[Line], state: str) -> str:
    if state in ("interpreter", "blocking", "database", "handover"):
        return state
    if state == "unknown on a loop":
        if _looks_like_a_wait(stack) or _calls_a_driver(stack):
            return "blocking"
        state = "computing"
    if state == "unknown":
        state = "suspended" if _looks_like_a_wait(stack) else "computing"
    if state == "computing":
        # SQLite computes inside the app's process.
        return "database" if _calls_a_driver(stack) else "orm" if is_in_a_query(stack) else state
    if is_in_a_query(stack):
        return "database"
    return _kind_of_suspension(stack) if state == "suspended" else state


def _calls_a_driver(stack: Sequence[Line]) -> bool:
    last = stack[-1] if stack else None
    is_caller = last is not None and (last.is_own or last.is_of_a_database)
    return is_caller and bool(_DRIVER_CALL.search(stack[-1].source))


def _looks_like_a_wait(stack: Sequence[Line]) -> bool:
    return bool(stack and (_WAITING.search(stack[-1].source) or _LOCKING.search(stack[-1].source)))


def _kind_of_suspension(stack: Sequence[Line]) -> str:
    called = below_the_app(stack)
    functions = {line.function for line in called[-4:]}
    if functions & {"acquire", "_acquire", "_py3_acquire"}:
        return "lock"
    if "sleep" in functions or (stack and "sleep(" in stack[-1].source):
        return "sleep"
    # gevent's locks are in C.
    return "lock" if stack and not called and _LOCKING.search(stack[-1].source) else "io"
