"""A WSGI and ASGI application server with a Rust front."""

# Every process of the server imports this package, so it imports next to nothing itself.
from __future__ import annotations

TYPE_CHECKING = False

__all__ = ["__version__", "serve"]

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from os import PathLike

    _Text = str | PathLike[str]
    _OptionValue = _Text | bool | float | Sequence[_Text] | Mapping[str, _Text | float] | None

    __version__: str
else:

    def __getattr__(name: str) -> str:
        if name == "__version__":
            from forebay._native import VERSION

            return VERSION
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def serve(app: str, **options: _OptionValue) -> None:
    """Serve `app` until the server is stopped, as the `forebay` command does.

        if __name__ == "__main__":
            forebay.serve("mysite.wsgi", bind=":8000", workers=4, queue_timeout="10s")

    Args:
        app: Where the app is, such as `"pkg.mod:app"`. It is a string because other processes
            import it. They also search the directory of the calling script.
        options: The command's options, with underscores for hyphens. Each takes the same text
            as its flag, or a Python value: seconds and bytes as numbers, a list for a
            repeatable option, a dict for `env`, a path object for a path. `None` means not
            given. They take precedence over `FOREBAY_*` variables and the settings file.

    Raises:
        ValueError: An option is unknown or has a bad value.
        SystemExit: The server failed. The reason has been printed to stderr, and the code is
            the command's exit status.
    """
    from forebay._serve import serve_from_script

    serve_from_script(app, options)
