"""Runs gunicorn's file, once, and says where it went wrong if it did."""

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec, module_from_spec
from traceback import walk_tb
from types import FrameType, ModuleType
from typing import Any, NoReturn

from forebay._compat.gunicorn.kinds import convert
from forebay._compat.gunicorn.names import GUNICORN
from forebay._compat.gunicorn.packing import pack
from forebay._compat.gunicorn.script import Script
from forebay._compat.gunicorn.source import Setting, Source, changes_since
from forebay._errors import SettingsError
from forebay._settings.given import bad_value
from forebay._settings.paths import absolute
from forebay._settings.text_file import read_any_text, read_text, refuse_leftover

# These may hold any text, even some that looks like a hole in a template.
_FREE_TEXT = ("access_log_format", "raw_env")


def read_config(named: str) -> Source:
    source = Source(named.removeprefix("file:"))
    with _as_in_gunicorn(source):
        script = _run(source)
        namespace = vars(script.module)
        for name in [name for name in list(namespace) if name in GUNICORN]:
            source.settings |= _read_setting(script, name, namespace[name])
    source.calls = script.calls()
    source.pack = partial(pack, script)
    return source


@contextmanager
def _as_in_gunicorn(source: Source) -> Iterator[None]:
    """The file can import from the working directory. Note what it does to the process."""
    directory, path, environ = os.getcwd(), list(sys.path), dict(os.environ)
    sys.path.insert(0, directory)
    try:
        yield
    finally:
        os.chdir(directory)
        source.variables, source.import_paths = changes_since(environ, [*path, directory])
        sys.path[:] = path


def _run(source: Source) -> Script:
    module = ModuleType("__config__")
    if source.path.startswith("python:"):
        module = _empty_module(source.path)
        source.path = os.path.relpath(str(module.__file__))
    module.__file__ = filename = absolute(source.path)
    try:
        with open(filename, "rb") as file:
            content = file.read()
    except OSError as error:
        raise bad_value("-c", source.path, f"{error.strerror}; give a readable file") from None
    try:
        tree = ast.parse(content, filename)
        code = compile(tree, filename, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        _explain_syntax(source.path, error)

    script = Script(source.path, module, tree, read_any_text(filename))

    def trace(frame: FrameType, event: str, _: object) -> Any:
        if frame.f_code is not code:
            return None
        script.lines_run.add(frame.f_lineno if event == "line" else 0)
        return trace

    sys.modules[module.__name__] = module
    tracer = sys.gettrace()
    sys.settrace(trace)
    try:
        exec(code, vars(module))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        _explain_failure(script, error)
    finally:
        sys.settrace(tracer)
    return script


def _empty_module(named: str) -> ModuleType:
    try:
        spec = find_spec(named.removeprefix("python:"))
    except (Exception, SystemExit) as error:
        raise bad_value("-c", named, f"{error!r}; give a module that can be imported") from None
    if spec is None or not str(spec.origin).endswith(".py"):
        raise bad_value("-c", named, "there is no such module; give one that can be imported")
    return module_from_spec(spec)


def _explain_syntax(path: str, error: SyntaxError | ValueError) -> NoReturn:
    lines = read_text(absolute(path), "-c").split("\n")
    found = getattr(error, "lineno", None) or 1
    for number, line in enumerate(lines, start=1):
        if number == found or line.startswith(("<<<<<<<", ">>>>>>>")):
            refuse_leftover(line, path, number)
    cause = getattr(error, "msg", error)
    raise SettingsError(f"{path}, line {found}: {cause}; gunicorn's file must be Python") from None


def _explain_failure(script: Script, error: BaseException) -> NoReturn:
    frames = walk_tb(error.__traceback__)
    numbers = [line for frame, line in frames if frame.f_code.co_filename == script.module.__file__]
    number = numbers[-1] if numbers else 1
    refuse_leftover(script.line(number), script.path, number)
    cause = type(error).__name__
    with suppress(Exception):
        cause += f": {error}" if str(error) else ""
    if isinstance(error, SystemExit):
        cause = f"the file exited with {error.code!r}"
    elif isinstance(error, KeyError) and "environ" in script.line(number):
        cause += "; set that variable"
    elif isinstance(error, ModuleNotFoundError) and error.name:
        cause += "; install it, or remove what needs it"
    raise SettingsError(f"{script.path}, line {number}: {cause}") from None


def _read_setting(script: Script, name: str, raw: object) -> dict[str, Setting]:
    # `from decouple import config` is not meant as a setting.
    if name == "config" or isinstance(raw, ModuleType):
        return {}
    maker = script.maker_of(name)
    number = maker.lineno if maker else None
    origin = f"{name} in {script.path}" + (f", line {number}" if number else "")
    if number and name not in _FREE_TEXT:
        for text in raw if isinstance(raw, list | tuple) else [raw]:
            if isinstance(text, str):
                refuse_leftover(text, script.path, number)
    value = convert(name, raw, origin)
    return {} if value is None else {name: Setting(name, value, origin)}
