"""The fate of the Python in a gunicorn file: its hooks, and its top-level calls."""

import re
from typing import Any

from forebay._compat.gunicorn.names import GUNICORN
from forebay._compat.gunicorn.reading import Reading
from forebay._compat.gunicorn.source import Setting, Source

# With what each one is given.
_RUN = {
    "on_starting": "server",
    "when_ready": "server",
    "child_exit": "server, worker",
    "on_exit": "server",
    "post_fork": "server, worker",
    "post_worker_init": "worker",
    "worker_exit": "server, worker",
}
_IN_WORKERS = ("post_fork", "post_worker_init", "worker_exit")
_IN_TOML = {"post_fork": "post-fork", "post_worker_init": "post-fork", "worker_exit": "worker-exit"}
# Others may guard or prepare something. These follow events that forebay does not have.
_NEVER_CALLED = {
    "pre_exec": "forebay never replaces itself",
    "worker_int": "workers are not stopped by signals; use worker_exit",
    "worker_abort": "forebay itself logs the stack of a request that times out",
    "nworkers_changed": "forebay itself logs each change",
    "on_dirty_starting": "there is no such pool",
    "dirty_post_fork": "there is no such pool",
    "dirty_worker_init": "there is no such pool",
    "dirty_worker_exit": "there is no such pool",
}
_REFUSED = {
    "pre_fork": "move its work to on_starting or post_fork",
    "on_reload": "do its work before you run 'forebay reload', and remove it",
    "pre_request": "move its work to a middleware",
    "post_request": "move its work to a middleware",
    "ssl_context": "TLS is not done in Python; remove it, or end TLS at a proxy",
}
# What these do is carried over, or is of no consequence.
_CARRIED = re.compile(
    r"print|sys\.path\.\w+|os\.environ\.\w+|.*\.(append|extend|insert|update|setdefault)"
    r"|.*\.(debug|info|warning|error)"
)
# What these do is outside the interpreter, and so holds for the workers too.
_OUTSIDE = re.compile(r"(os|shutil|subprocess|resource)\..*|.*(load_dotenv|\.mkdir|\.touch)")
# Calls that write to a log, or work out what to write.
_LOGGING = re.compile(
    r"print|str|repr|len|round|getattr|time\.(time|monotonic)|(environ|os\.environ)\.get"
    r"|.*\.(debug|info|warning|error|critical|format|getpid|getLogger|startswith)"
)

# The file that this process has run. The app's processes have none.
live: list[Source] = []


def translate_hooks(reading: Reading, interface: str | None) -> None:
    if (file := reading.file) is None:
        return
    for setting in filter(None, [reading.take(it) for it in GUNICORN if GUNICORN[it][0] == "hook"]):
        _judge(reading, setting)
    for call, place in file.source.calls:
        if _CARRIED.fullmatch(call) or (interface == "gevent" and call.endswith("patch_all")):
            continue
        file.hooks.append(f"the call of {call}() in {place}")
        if not _OUTSIDE.fullmatch(call):
            file.notes.append(
                f"{call}() in {place} runs once, outside the workers; "
                "if it sets up Python for them, move it to post_fork"
            )
    if "post_fork" in reading.settings:
        # So that it still comes before the app's import.
        reading.set_default("preload", False)
    reading.extras["cfg"] = {
        name: setting.value
        for name, setting in reading.settings.items()
        if name in GUNICORN and isinstance(setting.value, str | int | list)
    }


def pack_for_workers(source: Source, data: dict[str, Any]) -> list[str]:
    """Put the hooks, as they now stand, in the extension's data. Return notes."""
    live[:] = [source]
    names = (*_IN_WORKERS, "logconfig_dict")
    values = {name: source.settings[name].value for name in names if name in source.settings}
    if not values or source.pack is None:
        return []
    data["packed"], notes = source.pack(values)
    data["origins"] = {name: source.settings[name].origin for name in values}
    return notes


def _judge(reading: Reading, setting: Setting) -> None:
    import inspect

    from forebay._app.detect import accepts

    if setting.name in _NEVER_CALLED:
        reading.note(setting, f"is never called, as {_NEVER_CALLED[setting.name]}")
    elif setting.name in _REFUSED and _only_logs(setting.value):
        reading.note(setting, "is never called; it only logs, so remove it")
    elif setting.name in _REFUSED:
        reading.refuse(setting, f"cannot be run: {_REFUSED[setting.name]}")
    elif inspect.iscoroutinefunction(setting.value):
        reading.refuse(setting, "is async, so it would never run; make it a plain function")
    elif not accepts(setting.value, len(_RUN[setting.name].split())):
        reading.refuse(
            setting, f"has the wrong arguments; write {setting.name}({_RUN[setting.name]})"
        )
    else:
        key = _IN_TOML.get(setting.name)
        advice = f"; move it to a function with no arguments, named as {key} under [hooks]"
        reading.result_of(setting).hooks.append(setting.origin + (advice if key else ""))


def _only_logs(function: Any) -> bool:
    import ast
    import inspect
    import textwrap

    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError, ValueError):
        return False
    if not isinstance(definition, ast.FunctionDef) or definition.decorator_list:
        return False
    nodes = [node for statement in definition.body for node in ast.walk(statement)]
    plain = (ast.Pass, ast.Expr, ast.If, ast.Return, ast.Assign)
    return (
        all(isinstance(it, plain) for it in nodes if isinstance(it, ast.stmt))
        and all(
            isinstance(it, ast.Name)
            for it in nodes
            if isinstance(getattr(it, "ctx", None), ast.Store)
        )
        and all(
            _LOGGING.fullmatch(ast.unparse(it.func)) for it in nodes if isinstance(it, ast.Call)
        )
    )
