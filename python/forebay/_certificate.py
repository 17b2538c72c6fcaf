"""Reads and checks certificates with their keys, and roots to trust."""

from typing import NamedTuple

from forebay import _native
from forebay._errors import SettingsError

# Each must fit in one message to the front, and the first two together.
_MAX_SIZE = 128 * 1024
_MAX_ROOTS_SIZE = 512 * 1024


class Certificate(NamedTuple):
    """The text of each file."""

    chain: str
    key: str


def read_certificate(
    certfile: str, keyfile: str | None, known: Certificate | None = None
) -> Certificate:
    """Raises `SettingsError` with one line, unless the files hold a pair that can serve."""
    chain = _read("--certfile", certfile)
    certificate = Certificate(chain, _read("--keyfile", keyfile) if keyfile else chain)
    if certificate != known and (problem := _native.find_certificate_fault(*certificate)):
        key = f" with --keyfile {keyfile}" if keyfile else " without --keyfile"
        raise SettingsError(f"cannot use --certfile {certfile}{key}: {problem}")
    return certificate


def read_roots(option: str, path: str, known: str | None = None) -> str:
    roots = _read(option, path, _MAX_ROOTS_SIZE)
    if roots != known and (problem := _native.find_roots_fault(roots)):
        raise SettingsError(f"cannot use {option} {path}: {problem}")
    return roots


def _read(option: str, path: str, most: int = _MAX_SIZE) -> str:
    try:
        with open(path, "rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise SettingsError(f"cannot read {option} {path}: {error.strerror}") from None
    if len(content) > most:
        raise SettingsError(f"{option} {path} is over {most // 1024}K; give a PEM file")
    lines = content.decode("ascii", "ignore").splitlines()
    # Pasting indents lines, and `cat` joins files that lack a final newline.
    text = "\n".join(line.strip() for line in lines)
    return text.replace("----------BEGIN", "-----\n-----BEGIN") + "\n"
