"""Closes the connections that Django keeps, and reopens on demand."""

import sys
from contextlib import suppress


def close_thread_connections() -> None:
    """Only the calling thread's: Django keeps a set for each."""
    if database := sys.modules.get("django.db"):
        with suppress(Exception):
            database.connections.close_all()
    if cache := sys.modules.get("django.core.cache"):
        with suppress(Exception):
            cache.close_caches()


def close_connection_pools() -> None:
    """All threads share these."""
    if database := sys.modules.get("django.db"):
        with suppress(Exception):
            for connection in database.connections.all(initialized_only=True):
                if hasattr(connection, "close_pool"):
                    connection.close_pool()
