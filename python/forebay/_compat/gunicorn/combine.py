"""Translates the flags, the variable and the file together, as each may bear on the others."""

from collections.abc import Mapping

from forebay._compat.gunicorn.hooks import pack_for_workers
from forebay._compat.gunicorn.source import Source, Translated
from forebay._compat.gunicorn.translate import translate
from forebay._compat.translation import Translation
from forebay._errors import SettingsError
from forebay._settings.config_file import read_config_file
from forebay._settings.given import Layer
from forebay._settings.sources import read_environment


def combine(
    explicit: Layer,
    aliases: Translation,
    variable: Translation,
    file: Translation | None,
    environ: Mapping[str, str],
) -> tuple[Layer, Translation, Translation, Translation | None]:
    sources = [it.source if isinstance(it, Translated) else Source() for it in (aliases, variable)]
    if isinstance(file, Translated):
        sources.append(file.source)
    aliases, variable, *rest = translate(sources, read_environment(environ)[0] | explicit, environ)
    if rest:
        file = rest[0]
        assert file.extension is not None
        file.notes += pack_for_workers(file.source, file.extension[1])
    elif file and variable.extension and variable.extension[1].keys() - {"is_gunicorn", "cfg"}:
        raise SettingsError(
            f"--app-dir, --lifespan and --log-config cannot be used with {file.path}; remove them"
        )
    return _with_aliases(explicit, aliases, file), aliases, variable, file


def _with_aliases(explicit: Layer, aliases: Translation, file: Translation | None) -> Layer:
    """Where an alias and one of forebay's own flags meet, do as the other server would."""
    layer, explicit = aliases.layer(), dict(explicit)
    for name in {"timeout", "forwarded-allow-ips"} & layer.keys():
        explicit[name] = layer[name]
    for name in {"bind", "pythonpath", "touch-reload"} & layer.keys() & explicit.keys():
        explicit[name] = layer[name]._replace(value=layer[name].value + explicit[name].value)
    for name in ("host", "port"):
        if "bind" in layer and name in explicit:
            del explicit[name]
            aliases.notes.append(f"--{name} is not used, as {layer['bind'].origin} is the address")
    if "route" in layer:
        # The file's routes may guard something, so these must not take their place.
        others = (file.layer() if file else read_config_file(explicit.get("config"))).get("route")
        if others:
            explicit["route"] = others._replace(value=[*others.value, *layer["route"].value])
    return explicit
