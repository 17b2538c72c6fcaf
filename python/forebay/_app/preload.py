"""Whether workers are forked from one import of the app."""

from collections.abc import Sequence
from typing import NamedTuple

from forebay._settings import Settings

_HAZARDS_NAMED = 3


class Preload(NamedTuple):
    enabled: bool
    reason: str


def decide_preload(settings: Settings, hazards: Sequence[str]) -> Preload:
    if settings.preload is False:
        return Preload(False, "--no-preload was given")
    if not hazards:
        forced = settings.preload
        return Preload(True, "--preload was given" if forced else "the app is safe to fork")
    left = ", ".join(hazards[:_HAZARDS_NAMED])
    if len(hazards) > _HAZARDS_NAMED:
        left += f" and {len(hazards) - _HAZARDS_NAMED} more"
    if settings.preload:
        return Preload(True, f"--preload was given, although the import left {left}")
    return Preload(False, f"the import left {left}")
