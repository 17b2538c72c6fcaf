"""Makes `--state-dir` ready for the front, whose `acme/state.rs` describes what is in it."""

import os
import time
from contextlib import suppress

from forebay._errors import ForebayError
from forebay._settings import Settings
from forebay._settings.accounts import find_user

_VERSION = 1
_VERSION_FILE = "format-version"


def make_for_user(settings: Settings) -> None:
    """Root hands over a new or empty one that was named, such as a volume, as `--user` cannot."""
    path, user = settings.state_dir, settings.user
    is_named = "state-dir" in settings.sources or path == os.environ.get("STATE_DIRECTORY")
    if settings.domain and path and user and is_named:
        # Any fault is reported once it is opened.
        with suppress(OSError):
            os.makedirs(path, 0o700, exist_ok=True)
            if set(os.listdir(path)) <= {"lost+found"}:
                os.chown(path, find_user(user).uid, -1, follow_symlinks=False)


def open_state_directory(settings: Settings) -> list[str]:
    """Return warnings. It fails now, and not after an order whose result would be lost."""
    if not settings.domain or not (path := settings.state_dir):
        return []
    try:
        os.makedirs(path, 0o700, exist_ok=True)
        warnings = _write_version(path)
        os.makedirs(accounts := os.path.join(path, "acme"), 0o700, exist_ok=True)
        if not os.access(accounts, os.R_OK | os.W_OK | os.X_OK):
            raise PermissionError(0, f"{accounts} may not be written")
    except OSError as error:
        raise ForebayError(
            f"cannot keep certificates in {path}: {error.strerror}; give --state-dir a directory "
            "that the server's user may write, such as /var/lib/forebay"
        ) from None
    return warnings


def read_version(state_dir: str) -> str | None:
    """The text of its file, if it has one. A later format is refused."""
    try:
        with open(os.path.join(state_dir, _VERSION_FILE), "rb") as file:
            text = file.read(100).decode("utf-8-sig", "replace").strip()
    except FileNotFoundError:
        return None
    if text.isdecimal() and int(text) > _VERSION:
        raise ForebayError(
            f"{state_dir} has format {text}, from a later forebay; upgrade, or give another "
            "--state-dir"
        )
    return text


def _write_version(state_dir: str) -> list[str]:
    path, warnings = os.path.join(state_dir, _VERSION_FILE), []
    if (text := read_version(state_dir)) == str(_VERSION):
        return []
    if text is not None:
        os.rename(path, kept := f"{path}.damaged-{time.time():.0f}")
        warnings.append(f"{path} is damaged; kept it as {kept}, and replaced it")
    draft = f"{path}.{os.getpid()}"
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(f"{_VERSION}\n")
    os.replace(draft, path)
    return warnings
