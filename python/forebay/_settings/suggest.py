"""Suggestions for misspelt names."""

from collections.abc import Iterable


def closest(word: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the known name most like `word`, ignoring case and the kind of dash."""
    import difflib

    by_plain_form = {_plain(name): name for name in known}
    matches = difflib.get_close_matches(_plain(word), by_plain_form, n=1, cutoff=cutoff)
    return by_plain_form[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    match = closest(word, known)
    return None if match is None else f"did you mean {match!r}?"


def _plain(name: str) -> str:
    return name.lower().replace("_", "-").strip("-")
