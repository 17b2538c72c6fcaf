"""The threads that FastAPI and Starlette run `def` routes on."""

import sys

# As many as a WSGI worker may have.
_THREADS = 256


async def widen_anyio_pool() -> None:
    """anyio's 40 threads would queue requests inside the app, where no decision can see them.

    It runs before the lifespan, so an app that sets its own number keeps it.
    """
    if "anyio" in sys.modules:
        from anyio.to_thread import current_default_thread_limiter

        limiter = current_default_thread_limiter()
        limiter.total_tokens = max(limiter.total_tokens, _THREADS)
