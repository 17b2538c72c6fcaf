"""One module for each family of libraries. Each looks up all that it needs before it wraps any."""

import re
from importlib import import_module
from types import ModuleType

# The module and function that wrap it, where its version is, and from which to before which.
_KNOWN = {
    "psycopg": ("libpq", "wrap_psycopg", "__version__", (3, 1), (4,)),
    "psycopg2": ("libpq", "wrap_psycopg2", "__version__", (2, 8), (3,)),
    "psycopg_pool": ("psycopg_pool", "wrap", "__version__", (3, 1), (4,)),
    "asyncpg": ("asyncpg", "wrap", "__version__", (0, 28), (1,)),
    "MySQLdb": ("mysql", "wrap_mysqlclient", "version_info", (2, 0), (3,)),
    "pymysql": ("mysql", "wrap_pymysql", "VERSION", (1, 0), (2,)),
    "sqlalchemy": ("sqlalchemy", "wrap", "__version__", (2, 0), (3,)),
}


def wrap(name: str, library: ModuleType) -> None:
    """Raises if the library is not as expected."""
    # PyMySQL can take the place of mysqlclient, and is wrapped under its own name.
    if library.__name__ != name:
        return
    module, function, attribute, oldest, too_new = _KNOWN[name]
    version = tuple(map(int, re.findall(r"\d+", str(getattr(library, attribute)))[:2]))
    if not oldest <= version < too_new:
        raise ValueError(".".join(map(str, version)))
    getattr(import_module(f"{__name__}.{module}"), function)(library)
