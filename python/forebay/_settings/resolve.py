"""Combines the sources into `Settings`: the caller's options, then the environment, then a file."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from forebay._errors import SettingsError
from forebay._settings.app_spec import parse_app_spec
from forebay._settings.binds import choose_binds, systemd_layer
from forebay._settings.config_file import read_config_file
from forebay._settings.env_file import read_env_file
from forebay._settings.given import Given, Layer, bad_value, parse_given
from forebay._settings.model import Settings
from forebay._settings.paths import absolute
from forebay._settings.sources import BY_VARIABLE, read_environment, read_web_concurrency
from forebay._settings.table import CLOUD_RUN_GRACEFUL_TIMEOUT, OPTIONS


def resolve_settings(explicit: Layer, environ: Mapping[str, str] = os.environ) -> Settings:
    """`explicit` holds the flags, or the keywords of `serve()`."""
    variables, warnings = read_environment(environ)
    file = read_config_file(explicit.get("config") or variables.get("config"))
    layers = [explicit, variables, systemd_layer(environ), file, _defaults(environ)]
    chosen = {name: given for layer in reversed(layers) for name, given in layer.items()}

    # Most fields are an option's value as it stands. The rest are replaced below.
    fields: dict[str, Any] = {
        option.keyword: chosen[name].value if name in chosen else None
        for name, option in OPTIONS.items()
        if option.keyword in Settings._fields
    }
    chdir = _directory(chosen["chdir"]) if "chdir" in chosen else None
    env = _app_variables(layers, chosen.get("env-file"), environ)
    warnings += [
        f"{name} in env or env-file reaches only the app; set it in forebay's own environment"
        for name in env
        if name in BY_VARIABLE
    ]
    ceiling, ignored = (None, []) if "workers" in chosen else read_web_concurrency(environ)
    fields.update(
        app=_app(chosen.get("app")),
        bind=choose_binds(layers, environ),
        chdir=chdir,
        pythonpath=_import_path(chosen.get("pythonpath"), chdir),
        env=env,
        web_concurrency=ceiling,
        underscore_headers=tuple(dict.fromkeys(fields["underscore_headers"] or ())),
        warnings=(*warnings, *ignored),
    )
    return Settings(**fields)


def _defaults(environ: Mapping[str, str]) -> Layer:
    texts = {name: option.default for name, option in OPTIONS.items() if option.default}
    if environ.get("K_SERVICE"):
        texts["graceful-timeout"] = CLOUD_RUN_GRACEFUL_TIMEOUT
    return {name: parse_given(OPTIONS[name], text, "the default") for name, text in texts.items()}


def _app(given: Given | None) -> str:
    if given is None:
        raise SettingsError(
            "no app was given; name one, as in 'forebay mysite.wsgi' or 'forebay main:app', "
            "or try 'forebay demo'"
        )
    app: str = given.value
    spec = parse_app_spec(app)
    if spec.is_file and given.directory:
        return absolute(spec.module, given.directory) + app.removeprefix(spec.module)
    return app


def _directory(given: Given) -> str:
    path = absolute(given.value, given.directory)
    if not os.path.isdir(path):
        raise bad_value(given.origin, given.value, f"there is no {path}/; give a directory")
    return path


def _import_path(given: Given | None, chdir: str | None) -> tuple[str, ...]:
    if given is None:
        return ()
    # As in gunicorn, the flag is relative to --chdir.
    return tuple(absolute(path, given.directory or chdir) for path in given.value)


def _app_variables(
    layers: Sequence[Layer], env_file: Given | None, environ: Mapping[str, str]
) -> dict[str, str]:
    assigned: dict[str, str] = {}
    for layer in reversed(layers):
        if "env" in layer:
            assigned.update(layer["env"].value)
    if env_file is None:
        return assigned
    path = absolute(env_file.value, env_file.directory)
    return read_env_file(path, env_file.origin, {**environ, **assigned}) | assigned
