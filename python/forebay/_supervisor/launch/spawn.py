"""Starts the front, the keepers and the app's processes, each as a new interpreter."""

import marshal
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from forebay._app.process import encode_for_system
from forebay._errors import ForebayError
from forebay._settings import Settings
from forebay._supervisor.events import STOP_SIGNALS
from forebay._supervisor.launch.own_code import OwnCode
from forebay._supervisor.launch.release import Release
from forebay._supervisor.launch.scratch import scratch_file

# `spawn_app`, given what all generations share.
Spawn = Callable[[Release, Sequence[int]], int]

# It loads the extension by its path, and so needs nothing from site-packages.
_NATIVE = (
    "import sys, _imp, _frozen_importlib as i; "
    "m = _imp.create_dynamic(i.ModuleSpec('forebay._native', None, origin=sys.argv[1])); "
    "_imp.exec_dynamic(m); "
)
_FRONT = _NATIVE + "m.run_front(int(sys.argv[2]))"
# With the command among its arguments, `pkill -f` would take the keeper for the program.
# `posix_spawn` cannot make its session in a Python that was built for an old glibc, as conda's are.
_KEEPER = (
    f"import marshal, posix; posix.setsid(); {_NATIVE}"
    "m.run_keeper(*marshal.load(open(int(sys.argv[2]), 'rb')))"
)
# `-c` puts the current directory first on the path, where it could hide the standard library.
# The names stay out of `__main__`, where the app would find them.
_APP = (
    "import marshal, os, sys; "
    f"sys.implementation.cache_tag == {sys.implementation.cache_tag!r} "
    "or sys.exit('forebay: the version of Python has changed; restart forebay'); "
    "sys.path[:] = os.environ.pop('_FOREBAY_PATH').split('\\n'); "
    "(lambda m, g: exec(marshal.loads(m['forebay._boot'][1]), g) or g['boot'](m))"
    "(marshal.loads(os.pread(int(sys.argv[1]), 1 << 22, 0)), {'__name__': 'forebay._boot'})"
)
# The environment that has the link may be in a release that is later removed.
_PLAIN_PYTHON = os.path.realpath(sys.executable)
_LET_USER_RUN_PYTHON = (
    "; the server's user, such as --user, must be able to run it, "
    "so use a Python that is not in another user's home"
)
_INHERITED_FLAGS = {
    "bytes_warning": "b",
    "dont_write_bytecode": "B",
    "ignore_environment": "E",
    "isolated": "I",
    "no_user_site": "s",
    "optimize": "O",
}


class Program(NamedTuple):
    command: list[str]
    env: Mapping[str, str]
    descriptors: list[int]


def spawn_front(code: OwnCode, channel: int) -> int:
    command = [_PLAIN_PYTHON, "-I", "-S", "-c", _FRONT, code.extension_origin, str(channel)]
    return _spawn(command, [code.extension, channel], env={}, output={})


def spawn_keeper(
    code: OwnCode, program: Program, directory: str, lifeline: int, output: int
) -> int:
    """The program gets no variable but those in its `env`.

    In a session of its own, the keeper outlives a SIGKILL of the server's group, and can clear up.
    """
    encode = encode_for_system
    words = [encode(word) for word in program.command]
    variables = [(encode(name), encode(value)) for name, value in program.env.items()]
    with scratch_file() as task, open(os.devnull, "rb") as nothing:
        task.write(
            marshal.dumps((lifeline, words, variables, encode(directory), program.descriptors))
        )
        task.seek(0)
        arguments = [code.extension_origin, str(task.fileno())]
        return _spawn(
            [_PLAIN_PYTHON, "-I", "-S", "-c", _KEEPER, *arguments],
            [code.extension, task.fileno(), lifeline, *program.descriptors],
            env={},
            output={0: nothing.fileno(), 1: output, 2: output},
            blocked=signal.valid_signals(),
        )


def spawn_app(
    code: OwnCode,
    wakes: int,
    databases: int,
    output_for: Callable[[Settings], Mapping[int, int]],
    release: Release,
    ends: Sequence[int],
) -> int:
    code.check_for_upgrade()
    descriptors = [wakes, databases, *ends]
    return spawn_own(code, release, "forebay._template", descriptors, output_for(release.settings))


def spawn_own(
    code: OwnCode,
    release: Release,
    module: str,
    descriptors: Sequence[int],
    output: Mapping[int, int] = {},
    is_bare: bool = False,
) -> int:
    """Run the module's `main`, which gets the descriptors, with the release's import path.

    `output` gives what takes the place of its stdout or stderr, by their numbers. A bare
    interpreter is the supervisor's own, and runs no `sitecustomize` and no `.pth` file.
    """
    command, env, inherited = own_program(code, release, module, descriptors, is_bare)
    with _inside(release.startup_directory):
        return _spawn(command, inherited, env, output)


def own_program(
    code: OwnCode, release: Release, module: str, descriptors: Sequence[int], is_bare: bool = False
) -> Program:
    python = [_PLAIN_PYTHON, "-S"] if is_bare else [release.executable]
    arguments = map(str, [code.modules, code.extension_origin, code.extension, module])
    command = [*python, *_own_flags(), "-c", _APP, *arguments, *map(str, descriptors)]
    env = {"_FOREBAY_PATH": "\n".join(release.path)}
    if release.startup_path:
        env["PYTHONPATH"] = os.pathsep.join(release.startup_path)
    return Program(command, env, [code.modules, code.extension, *descriptors])


@contextmanager
def _inside(directory: str | None) -> Iterator[None]:
    """`posix_spawn` cannot name a directory. If it cannot be entered, the child will say so."""
    with ExitStack() as stack:
        if directory:
            with suppress(OSError):
                here = os.open(os.curdir, os.O_RDONLY)
                stack.callback(os.close, here)
                os.chdir(directory)
                stack.callback(os.fchdir, here)
        yield


def _own_flags() -> list[str]:
    counts = ((letter, int(getattr(sys.flags, name))) for name, letter in _INHERITED_FLAGS.items())
    return [
        *(f"-{letter * count}" for letter, count in counts if count),
        *(f"-W{option}" for option in sys.warnoptions),
        *(f"-X{name}" + f"={value}" * (value is not True) for name, value in sys._xoptions.items()),
    ]


def _spawn(
    command: list[str],
    descriptors: list[int],
    env: Mapping[str, str],
    output: Mapping[int, int],
    blocked: Iterable[int] = STOP_SIGNALS,
) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, pipe, stream) for stream, pipe in output.items()]
    try:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        return os.posix_spawn(
            command[0],
            command,
            os.environ | env,
            file_actions=actions,
            setsigmask=blocked,
        )
    except OSError as error:
        fix = _LET_USER_RUN_PYTHON if isinstance(error, PermissionError) else ""
        raise ForebayError(f"cannot start {command[0]}: {error.strerror}{fix}") from None
    finally:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
