"""Tracebacks that show the app's frames and none of the server's."""

from collections.abc import Iterator
from contextlib import contextmanager

from forebay._errors import AppError, ForebayError
from forebay._stacks.frames import FOREBAY, IMPORTLIB

_HIDDEN_FILES = (FOREBAY, *IMPORTLIB)


def format_app_error(error: BaseException) -> str:
    """Return the traceback, with no final newline. Never raises, whatever the error does."""
    try:
        text = _format(error)
    except BaseException:
        text = f"{type(error).__name__} (its traceback could not be formatted)"
    # A lone surrogate would fail in whatever writes the text as UTF-8.
    return text.encode("utf-8", "backslashreplace").decode()


@contextmanager
def running_app_code(action: str) -> Iterator[None]:
    """Turn whatever the block raises into an `AppError` that says "could not <action>"."""
    try:
        yield
    except (ForebayError, KeyboardInterrupt):
        raise
    except BaseException as error:
        lines = [f"could not {action}", format_app_error(error), _fix(error)]
        raise AppError("\n".join(filter(None, lines))) from None


def _fix(error: BaseException) -> str | None:
    if isinstance(error, SystemExit):
        return 'the app called sys.exit(); put script code under `if __name__ == "__main__":`'
    if isinstance(error, ModuleNotFoundError) and error.name:
        return (
            f"the app imports {error.name!r}; install it in the environment that runs forebay, "
            "or add its directory with --pythonpath"
        )
    return None


def _format(error: BaseException) -> str:
    from traceback import TracebackException

    root = TracebackException.from_exception(error)
    pending = [root]
    while pending:
        summary = pending.pop()
        summary.stack[:] = [
            frame for frame in summary.stack if not frame.filename.startswith(_HIDDEN_FILES)
        ]
        members = getattr(summary, "exceptions", None) or ()
        linked = (summary.__cause__, summary.__context__, *members)
        pending.extend(other for other in linked if other is not None)
    return "".join(root.format()).rstrip("\n")
