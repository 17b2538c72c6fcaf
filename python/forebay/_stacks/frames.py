"""Tells the app's frames from those of the server and of the machinery that starts threads."""

import os
import sys
from collections.abc import Sequence
from types import FrameType
from typing import NamedTuple

from forebay._native import call_chain, call_chains, peek

# Its extensions may be under another prefix. The import path has its links resolved once Python
# has started, so the modules that came before then have other paths than those that came after.
STDLIB = tuple(
    spelling + os.sep
    for it in (os.path.dirname(os.__file__), *(it for it in sys.path if it.endswith("lib-dynload")))
    for spelling in {it, os.path.realpath(it)}
)
FOREBAY = os.path.dirname(os.path.dirname(__file__)) + os.sep
_DEMO_APP = FOREBAY + "_demo" + os.sep
IMPORTLIB = (*(it + "importlib/__init__.py" for it in STDLIB), "<frozen importlib")
_apps_packages: list[str] = []


class Frame(NamedTuple):
    """A place in the code. Unlike a real frame, it keeps none of the app's objects alive."""

    file: str
    line: int | None
    function: str

    @classmethod
    def of(cls, frame: FrameType) -> "Frame":
        code = frame.f_code
        return cls(code.co_filename, frame.f_lineno, code.co_name)

    def is_forebay(self) -> bool:
        return self.file.startswith(FOREBAY) and not self.file.startswith(_DEMO_APP)

    def is_installed(self) -> bool:
        return is_installed(self.file)

    def is_stdlib(self) -> bool:
        return self.file.startswith((*STDLIB, "<frozen ")) and not self.is_installed()

    def is_own(self) -> bool:
        """Whether it is in the app itself, and not in a library."""
        is_library = self.is_installed() or self.is_stdlib() or self.file.startswith("<")
        return not is_library or self.file.startswith(tuple(_apps_packages))

    def is_anyio(self) -> bool:
        return "/anyio/" in self.file


def note_apps_packages(directories: tuple[str, ...]) -> None:
    """An app that is installed would otherwise pass for a library."""
    _apps_packages[:] = directories


def is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


def frame_of(owner: object, attribute: str) -> FrameType | None:
    """Such as a coroutine's `cr_frame`, while another thread may be running it."""
    frame: FrameType | None = peek([(owner, attribute)])[0]
    return frame


def thread_chain(ident: int) -> list[FrameType]:
    """Its frames, oldest first."""
    return call_chains(ident).get(ident, [])


def stack_of(chain: Sequence[FrameType]) -> list[Frame]:
    return [*map(Frame.of, chain)]


def stack_at(innermost: FrameType | None) -> list[Frame]:
    return stack_of(call_chain(innermost))


def thread_frames(ident: int) -> list[Frame]:
    """Where the thread is in the app's code."""
    return app_frames(stack_of(thread_chain(ident)))


def app_frames(frames: Sequence[Frame]) -> list[Frame]:
    """Keep the app, its libraries, and what they call in the standard library and anyio.

    So nothing is left of a thread that is idle or that works for the server.
    """
    kept = []
    is_in_app = False
    for frame in frames[_launcher_length(frames) :]:
        if frame.is_forebay():
            is_in_app = False
        elif not (frame.is_stdlib() or frame.is_anyio()):
            is_in_app = True
        if is_in_app and not frame.file.startswith(IMPORTLIB):
            kept.append(frame)
    return kept


def _launcher_length(frames: Sequence[Frame]) -> int:
    """How many frames belong to the script that started the server."""
    if not frames or frames[0].function not in ("<module>", "_run_module_as_main"):
        return 0
    return next((index for index, frame in enumerate(frames) if frame.is_forebay()), 0)
