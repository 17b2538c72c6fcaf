"""Options from `serve()` keywords and from the environment."""

import re
from collections.abc import Mapping

from forebay._errors import SettingsError
from forebay._settings.given import Layer, parse_given, split_text
from forebay._settings.suggest import closest, did_you_mean
from forebay._settings.table import OPTIONS
from forebay._settings.values import BadValue, whole_number

_PREFIX = "FOREBAY_"
_BY_KEYWORD = {option.keyword: option for option in OPTIONS.values()}
BY_VARIABLE = {option.variable: option for option in OPTIONS.values()}


def read_keywords(keywords: Mapping[str, object]) -> Layer:
    layer = {}
    for keyword, raw in keywords.items():
        option = _BY_KEYWORD.get(keyword)
        if option is None:
            suggestion = did_you_mean(keyword, _BY_KEYWORD) or "see forebay --help"
            raise SettingsError(f"serve() has no option {keyword!r}; {suggestion}")
        if raw is None:
            continue
        if isinstance(raw, str) and option.repeatable and option.name != "env":
            raw = split_text(option, raw)
        layer[option.name] = parse_given(option, raw, f"{keyword} in serve()")
    return layer


def read_environment(environ: Mapping[str, str]) -> tuple[Layer, list[str]]:
    """Return the options, and warnings. Others use the prefix too, so unknown names pass."""
    layer = {}
    warnings = []
    for variable, text in environ.items():
        if not variable.startswith(_PREFIX) or not text or _is_service_link(variable, text):
            continue
        if option := BY_VARIABLE.get(variable):
            raw = split_text(option, text) if option.repeatable else text
            layer[option.name] = parse_given(option, raw, variable)
        elif keyword := closest(variable.removeprefix(_PREFIX), _BY_KEYWORD, cutoff=0.8):
            meant = _BY_KEYWORD[keyword].variable
            warnings.append(f"{variable} is not an option and is ignored; did you mean {meant}?")
    return layer, warnings


def read_web_concurrency(environ: Mapping[str, str]) -> tuple[int | None, list[str]]:
    """Return the ceiling on workers, and warnings. Platforms set it, so a bad value passes."""
    text = environ.get("WEB_CONCURRENCY")
    try:
        return whole_number(1, 1024)(text) if text else None, []
    except BadValue as fix:
        return None, [f"WEB_CONCURRENCY cannot be {text!r} and is ignored; {fix}"]


def _is_service_link(variable: str, text: str) -> bool:
    """Whether Kubernetes set the variable, to describe a service whose name starts as ours."""
    if variable.endswith("_PORT") and text.startswith(("tcp://", "udp://", "sctp://")):
        return True
    return bool(re.search("_SERVICE_(HOST|PORT)|_PORT_[0-9]+_(TCP|UDP|SCTP)", variable))
