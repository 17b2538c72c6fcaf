"""`forebay migrate`: print the forebay.toml for another server's file."""

import os
import stat
import sys
from contextlib import suppress

from forebay._compat import read_file
from forebay._compat.detection import split_section, whose_file
from forebay._compat.frozen_variables import explain_variables
from forebay._compat.rendering import render, set_aside_bad_values
from forebay._errors import ForebayError, SettingsError
from forebay._settings.paths import working_directory
from forebay._settings.text_file import read_any_text

_KINDS = "a uwsgi.ini, a gunicorn.conf.py or an Apache site"


def migrate(path: str) -> None:
    content = "" if path.startswith("python:") else _read_source(_file_of(path))
    # A file that is Python may change either as it runs.
    directory, environ = working_directory(), dict(os.environ)
    output = _reserve_stdout()
    if (server := whose_file(path)) is None:
        raise SettingsError(
            f"cannot tell whose file {path} is; give gunicorn's Python file, uWSGI's ini with its "
            "[uwsgi] line, or an Apache site that has WSGIScriptAlias"
        )
    translation = read_file(server, path, os.environ)
    set_aside_bad_values(translation)
    remarks = explain_variables(translation, content, environ)
    _write(output, render(translation, directory, remarks))
    if count := len(set(translation.refusals)):
        things = "1 thing" if count == 1 else f"{count} things"
        print(
            f"forebay: {things} in {path} could not be carried over; "
            "read the list at the top of the output before you use it",
            file=sys.stderr,
        )


def _file_of(path: str) -> str:
    """Without gunicorn's `file:` or uWSGI's `:SECTION`."""
    return path if os.path.exists(path) else split_section(path.removeprefix("file:"))[0]


def _read_source(path: str) -> str:
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode):
            raise SettingsError(f"{path} is not a file; give {_KINDS}")
        content = read_any_text(path)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}; give {_KINDS}") from None
    with suppress(OSError):
        if os.path.samestat(found, os.fstat(1)):
            harm = "" if content else ", so the shell has emptied it; restore it, and"
            raise SettingsError(
                f"the output goes to {path} itself{harm or ';'} send the output to forebay.toml"
            )
    if not content.strip():
        raise SettingsError(f"{path} is empty; give {_KINDS}")
    if path.lower().endswith(".toml"):
        raise SettingsError(f"{path} is TOML, which forebay reads as it is; give {_KINDS}")
    return content


def _reserve_stdout() -> int:
    """Send all else to stderr, for good, as a file's threads and exit functions may print late."""
    try:
        sys.stdout.flush()
        output = os.dup(1)
    except (AttributeError, OSError):
        raise ForebayError("there is no stdout to print the settings to") from None
    os.dup2(2, 1)
    return output


def _write(output: int, text: str) -> None:
    try:
        # TOML is UTF-8 in every locale.
        with open(output, "wb") as file:
            file.write(text.encode())
    except BrokenPipeError:
        pass
    except OSError as error:
        raise ForebayError(f"cannot print the settings: {error.strerror}") from None
