"""The app and the processes that run it: mod_wsgi's own directives."""

import pwd
import re
from contextlib import suppress

from forebay._compat.apache.directive import WORD, Directive, take, unquote
from forebay._compat.apache.layout import Layout
from forebay._compat.apache.sections import find_sections
from forebay._compat.apache.site import Site
from forebay._compat.translation import Value

_SIZING = {"processes": ("workers", "1"), "threads": ("threads", "15")}
# In mod_wsgi 0 leaves each of these unset. Of two for one option, the later here wins.
_NUMBERS = {
    "maximum-requests": ("max-requests", ""),
    "restart-interval": ("max-worker-age", "s"),
    "queue-timeout": ("queue-timeout", "s"),
    "socket-timeout": ("timeout", "s"),
    "request-timeout": ("timeout", "s"),
    "shutdown-timeout": ("graceful-timeout", "s"),
    "graceful-timeout": ("graceful-timeout", "s"),
}
_VARIABLES = {"lang": "LANG", "locale": "LC_ALL", "python-eggs": "PYTHON_EGG_CACHE"}
_NOT_NEEDED = (
    r"display-name|listen-backlog|stack-size|server-metrics|socket-user|.*-buffer-size"
    r"|(inactivity|deadlock|startup|connect|eviction|response-socket)-timeout"
)
_ADVICE = {
    "umask": "set it for the service, as with systemd's UMask",
    "supplementary-groups": "make the user a member of those groups",
    "memory-limit": "max-worker-memory replaces a worker that outgrows a size",
}
_OTHER_ADVICE = "if it limits the process, have the service manager do that"


def translate_process(site: Site, layout: Layout) -> None:
    script = layout.app.directive
    sections = [it for it in find_sections(site) if it.applies(f"{layout.app.url}/", layout)]
    directives = [*site.directives, *(it for found in sections for it in found.directive.children)]
    options = _options(script, after=2)

    callable_object = take(directives, "wsgicallableobject")
    name = options.pop("callable-object", callable_object.first if callable_object else "")
    site.set("app", layout.app.path + (f":{name}" if name else ""), script)
    reloading = take(directives, "wsgiscriptreloading")
    if not reloading or reloading.is_on:
        site.set("touch-reload", [layout.app.path], script, "Touching the script reloads the app.")
    for it in site.directives:
        if it.name == "wsgiimportscript" and site.path(it.first) == layout.app.path:
            it.is_read = True

    _apache_settings(site)
    group = take(directives, "wsgiprocessgroup")
    group_name = options.pop("process-group", group.first if group else "%{GLOBAL}")
    for option in sorted(options.keys() - {"application-group", "pass-authorization"}):
        site.refuse(f"{option} of {script} is unknown; check whether the app needs it")
    path = take(site.directives, "wsgipythonpath")
    daemon = next((it for it in site.daemons if it.first == group_name), None)
    if daemon:
        daemon.is_read = True
        _daemon(daemon, site)
    elif group_name != "%{GLOBAL}":
        site.refuse(
            f"{group or script} names the processes {group_name}, and no WSGIDaemonProcess here "
            "does; copy that line into this file for its user, paths and sizing"
        )
    else:
        site.note(
            "the app ran inside Apache's own processes, so forebay will size itself. If the app "
            "is not safe in threads, add threads = 1; max-concurrency caps database connections"
        )
        if path:
            site.set("pythonpath", _paths(path.first, site), path)


def _apache_settings(site: Site) -> None:
    """Those that a daemon process inherits, unless it has its own."""
    comment = "Without this, a forebay that is started as root would run the app as root."
    site.set("user", _usual_user(), "Apache's usual account, as the file names none", comment)
    for name in ("user", "group"):
        if account := take(site.directives, name):
            site.set(name, account.first.removeprefix("#"), account)
    if timeout := take(site.directives, "timeout"):
        site.set("timeout", f"{timeout.first}s", timeout)
        site.set("io-timeout", f"{timeout.first}s", timeout)
    if home := take(site.directives, "wsgipythonhome"):
        _note_environment(home.first, str(home), site)


def _daemon(daemon: Directive, site: Site) -> None:
    options = _options(daemon, after=1)

    def origin(option: str) -> str:
        return f"{option} of {daemon}"

    for option, (name, default) in _SIZING.items():
        source = origin(option) if option in options else f"mod_wsgi's default for {daemon}"
        count = _number(options.pop(option, default))
        site.translation.values[name] = Value(count, source, is_sizing=True)
    for option, (name, unit) in _NUMBERS.items():
        if (number := options.pop(option, "0")) != "0":
            site.set(name, f"{number}{unit}" if unit else _number(number), origin(option))
    if "user" in options and "group" not in options and "group" not in site.translation.values:
        site.note(f"{daemon} ran in Apache's group; add group if the app needs that, not its own")
    for name in ("user", "group"):
        if name in options:
            site.set(name, options.pop(name).removeprefix("#"), origin(name))
    if home := options.pop("home", None):
        site.set("chdir", site.path(home), origin("home"))
    if path := options.pop("python-path", None):
        site.set("pythonpath", _paths(path, site), origin("python-path"))
    if environment := options.pop("python-home", None):
        _note_environment(environment, origin("python-home"), site)
    if given := [option for option in _VARIABLES if option in options]:
        env = {_VARIABLES[option]: options.pop(option) for option in given}
        site.set("env", env, origin(" and ".join(given)))

    if needless := [option for option in options if re.fullmatch(_NOT_NEEDED, option)]:
        site.note(f"no longer needed: {origin(', '.join(needless))}")
    for option in (option for option in options if option not in needless):
        site.refuse(f"{origin(option)} has no counterpart; {_ADVICE.get(option, _OTHER_ADVICE)}")


def _options(directive: Directive, after: int) -> dict[str, str]:
    """mod_wsgi lets a quote begin after the equals sign."""
    text = " ".join(re.findall(WORD, directive.text)[after:])
    pairs = re.findall(rf"([^\s=]+)(?:=({WORD})?)?", text)
    return {name: unquote(value) for name, value in pairs}


def _number(text: str) -> int | str:
    return int(text) if re.fullmatch("[0-9]{1,15}", text) else text


def _paths(text: str, site: Site) -> list[str]:
    return [site.path(path) for path in text.split(":") if path]


def _note_environment(path: str, origin: str, site: Site) -> None:
    site.note(f"{origin}: install forebay there, and start it as {path.rstrip('/')}/bin/forebay")


def _usual_user() -> str:
    for name in ("www-data", "apache", "wwwrun", "http", "_www"):
        with suppress(KeyError):
            return pwd.getpwnam(name).pw_name
    return "www-data"
