"""Imports the module that APP names, and explains when there is none."""

import os
import re
import sys
from importlib import import_module
from types import ModuleType

from forebay._app.tracebacks import running_app_code
from forebay._errors import AppError
from forebay._lenient import list_directory
from forebay._settings.app_spec import AppSpec, names_script
from forebay._settings.suggest import did_you_mean

_SCRIPT = "_script_"


def import_app_module(spec: AppSpec) -> ModuleType:
    if not spec.is_file and not names_script(spec.module, os.curdir):
        return _import_name(spec.module)
    if not os.path.isfile(spec.module):
        raise AppError(_describe_missing_file(spec.module))
    return _import_file(spec.module) if spec.module.endswith(".py") else _run_script(spec.module)


def name_in_app(module: ModuleType, spec: AppSpec) -> str:
    """What to call the module in advice on APP."""
    return spec.module if module.__name__.startswith(_SCRIPT) else module.__name__


def shadowed_file(module: ModuleType) -> str | None:
    """Return the file in the working directory that lost its name to `module`, if any."""
    path = module.__name__.replace(".", os.sep) + ".py"
    return path if os.path.isfile(path) and not _comes_from(module, path) else None


def _import_name(name: str) -> ModuleType:
    with running_app_code(f"import {name}"):
        try:
            return import_module(name)
        except ModuleNotFoundError as error:
            # Any other name is one of the app's own imports, and deserves its traceback.
            if error.name and f"{name}.".startswith(f"{error.name}."):
                raise AppError(
                    _describe_missing_script(name) or _describe_missing_module(error.name)
                ) from None
            raise


def _import_file(path: str) -> ModuleType:
    """Import the file as part of its package, so that relative imports and pickling work."""
    directory, filename = os.path.split(os.path.abspath(path))
    root = os.path.realpath(directory)
    parts = [] if filename == "__init__.py" else [filename.removesuffix(".py")]
    while os.path.isfile(os.path.join(root, "__init__.py")) and os.path.basename(root):
        # A project directory with a stray __init__.py is still the place to import from.
        if parts and root == os.getcwd():
            break
        root, package = os.path.split(root)
        parts.insert(0, package)
    if any("." in part for part in parts):
        return _run_script(path)
    if sys.path[0] != root:
        sys.path.insert(0, root)

    absolute_path = os.path.join(directory, filename)
    module = _import_name(".".join(parts))
    if not _comes_from(module, absolute_path):
        raise AppError(f"{path} has the name of another module, {module.__name__!r}; rename it")
    return module


def _run_script(path: str) -> ModuleType:
    """Run a file that `import` cannot name, as a module that hides none of those it imports."""
    directory, filename = os.path.split(os.path.abspath(path))
    module = ModuleType(_SCRIPT + re.sub(r"\W", "_", filename))
    module.__file__ = os.path.join(directory, filename)
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        raise AppError(f"cannot read {module.__file__}: {error.strerror}") from None
    # Last, as the servers that such scripts were written for do not look here at all.
    if (root := os.path.realpath(directory)) not in sys.path:
        sys.path.append(root)
    sys.modules[module.__name__] = module
    with running_app_code(f"run {path}"):
        exec(compile(source, module.__file__, "exec"), module.__dict__)
    return module


def _comes_from(module: ModuleType, path: str) -> bool:
    source = getattr(module, "__file__", None)
    return source is not None and os.path.realpath(source) == os.path.realpath(path)


def _describe_missing_module(name: str) -> str:
    parent_name, _, last = name.rpartition(".")
    if not parent_name:
        fix = (
            did_you_mean(name, _modules_in([os.curdir]))
            or _suggest_subdirectory(name)
            or "start forebay in the app's directory, or give --chdir or --pythonpath"
        )
        return f"no module {name!r} in the current directory; {fix}"

    parent = sys.modules.get(parent_name)
    if parent and (path := shadowed_file(parent)):
        return f"{path} has the name of another module, {parent_name!r}; rename it"
    if not hasattr(parent, "__path__"):
        return f"{parent_name} is not a package; did you mean '{parent_name}:{last}'?"
    siblings = _modules_in(list(getattr(parent, "__path__", ())))
    if suggestion := did_you_mean(last, siblings):
        return f"no module {name!r}; " + suggestion.replace("'", f"'{parent_name}.", 1)
    # `django-admin startproject mysite` makes mysite/mysite/wsgi.py.
    fix = _suggest_subdirectory(name) or f"{parent_name} has {', '.join(siblings[:8]) or 'none'}"
    return f"no module {name!r}; {fix}"


def _describe_missing_script(name: str) -> str | None:
    scripts = [it for it in list_directory(os.curdir) if it.endswith(".wsgi")]
    suggestion = name.endswith(".wsgi") and did_you_mean(name, scripts)
    return f"no module or file {name!r}; {suggestion}" if suggestion else None


def _describe_missing_file(path: str) -> str:
    directory = os.path.dirname(path)
    names = [
        name for name in list_directory(directory or os.curdir) if name.endswith((".py", ".wsgi"))
    ]
    files = [os.path.join(directory, name) for name in names]
    if os.path.isdir(path):
        return f"{path} is a directory; give the app's file, or its module with --chdir"
    fix = did_you_mean(path, files) or "check the path, or give --chdir"
    return f"no file {os.path.abspath(path)}; {fix}"


def _suggest_subdirectory(name: str) -> str | None:
    for directory in list_directory(os.curdir):
        stem = os.path.join(directory, *name.split("."))
        if os.path.isfile(f"{stem}.py") or os.path.isfile(os.path.join(stem, "__init__.py")):
            return f"it is in {directory}/, so add --chdir {directory}"
    return None


def _modules_in(directories: list[str]) -> list[str]:
    return [
        name.removesuffix(".py")
        for directory in directories
        for name in list_directory(directory or os.curdir)
        if not name.startswith((".", "__"))
        and (name.endswith(".py") or os.path.isdir(os.path.join(directory, name)))
    ]
