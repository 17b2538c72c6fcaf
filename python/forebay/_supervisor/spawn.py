"""Starts the front and the app's processes, each as a new interpreter."""

import os
import sys
from collections.abc import Mapping, Sequence

from forebay import _native
from forebay._errors import ForebayError
from forebay._supervisor.events import STOP_SIGNALS

# It loads the extension by its path, and so needs nothing from site-packages.
_FRONT = (
    "import sys, _imp, _frozen_importlib as i; "
    "m = _imp.create_dynamic(i.ModuleSpec('forebay._native', None, origin=sys.argv[1])); "
    "_imp.exec_dynamic(m); m.run_front(int(sys.argv[2]))"
)
# `-c` puts the current directory first on the path, where it could hide the standard library.
_APP = (
    "import os, sys; sys.path[:] = os.environ.pop('_FOREBAY_PATH').split('\\n'); "
    "from forebay._template import main; main(*map(int, sys.argv[1:]))"
)
_INHERITED_FLAGS = {
    "bytes_warning": "b",
    "dont_write_bytecode": "B",
    "ignore_environment": "E",
    "isolated": "I",
    "no_user_site": "s",
    "optimize": "O",
}


def spawn_front(channel: int) -> int:
    return _spawn(["-I", "-S", "-c", _FRONT, _native.__file__], [channel], {})


def spawn_app(channel: int, lifeline: int) -> int:
    path = "\n".join(map(os.path.abspath, sys.path))
    return _spawn([*_own_flags(), "-c", _APP], [channel, lifeline], {"_FOREBAY_PATH": path})


def _own_flags() -> list[str]:
    counts = ((letter, int(getattr(sys.flags, name))) for name, letter in _INHERITED_FLAGS.items())
    return [
        *(f"-{letter * count}" for letter, count in counts if count),
        *(f"-W{option}" for option in sys.warnoptions),
        *(f"-X{name}" + f"={value}" * (value is not True) for name, value in sys._xoptions.items()),
    ]


def _spawn(arguments: Sequence[str], descriptors: Sequence[int], env: Mapping[str, str]) -> int:
    """Take over the descriptors. The child starts with the stop signals blocked."""
    try:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        command = [sys.executable, *arguments, *map(str, descriptors)]
        return os.posix_spawn(sys.executable, command, os.environ | env, setsigmask=STOP_SIGNALS)
    except OSError as error:
        raise ForebayError(f"cannot start {sys.executable}: {error.strerror}") from None
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
