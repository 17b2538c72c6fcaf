"""Chooses the virtual host to translate, and finds its addresses and its certificate."""

import re
from fnmatch import fnmatch

from forebay._compat.apache.directive import Directive, named, take, walk
from forebay._compat.apache.leftovers import describe_guards
from forebay._compat.apache.site import Site
from forebay._compat.translation import Translation
from forebay._errors import SettingsError

# In these, a site's plain host and its secure one may differ and still serve the same.
_PER_HOST = r"ssl(?!verify|require).*|server.*|.*log|loglevel|protocols|wsgidaemonprocess"
_TO_HTTPS = r"\^?/?(\(\.\*\)|\.\*)?\$? https://%\{(SERVER_NAME|HTTP_HOST)\}(%\{REQUEST_URI\}|/?\$1)"


def choose_site(directives: list[Directive], translation: Translation, root: str) -> Site:
    hosts = named(directives, "<virtualhost")
    inherited = [it for it in directives if it not in hosts]
    chosen = _choose(hosts, inherited, translation.path)
    daemons = named(walk(directives), "wsgidaemonprocess")
    site = Site(inherited, chosen.children if chosen else [], daemons, root, translation)

    is_secure = _is_secure(site.directives)
    binds = _binds(chosen, site, is_secure)
    origins = [chosen] if chosen else named(inherited, "listen")
    for host in (host for host in hosts if host is not chosen):
        addresses = _binds(host, site, _is_secure([*inherited, *host.children]))
        if is_secure and _is_same_name(host, site) and (redirect := _https_redirect(host, site)):
            site.set("redirect-to-https", True, redirect, "The redirect is a permanent one.")
            if guards := describe_guards(host.children, but="rewrite"):
                site.note(f"{host} only redirects, so these are left out: {guards}")
        elif _contents(host.children) != _contents(site.own) or _has_other_certificate(host, site):
            guards = describe_guards(host.children)
            site.refuse(
                f"{host} is left out, as it differs from {chosen} and one forebay serves one "
                "site; to migrate it, put it in a file of its own"
                + (f". It has {guards}" if guards else "")
            )
            continue
        binds = addresses | binds
        origins.append(host)

    take(inherited, "listen")
    prefixes = {True: "https://", False: "http://" if is_secure else ""}
    origin = "; ".join(map(str, origins)) or "the usual port, as the file names none"
    site.set("bind", [prefixes[secure] + address for address, secure in binds.items()], origin)
    _certificate(site, is_secure)
    return site


def _choose(hosts: list[Directive], inherited: list[Directive], path: str) -> Directive | None:
    """The first with an app, or its secure twin."""
    serving = [host for host in hosts if _scripts(host)]
    if not serving and not named(inherited, "wsgiscriptalias"):
        others = named(walk([*inherited, *hosts]), "wsgiscriptalias", "wsgiscriptaliasmatch")
        if others:
            raise SettingsError(
                f"{others[0]} cannot be read; write a plain WSGIScriptAlias URL FILE"
            )
        raise SettingsError(f"{path} has no WSGIScriptAlias; give the file of a mod_wsgi site")
    twins = [host for host in serving or hosts if _scripts(host) == _scripts((serving or hosts)[0])]
    return max(twins, key=lambda host: _is_secure(host.children), default=None)


def _scripts(host: Directive) -> list[list[str]]:
    return [it.words[:2] for it in named(host.children, "wsgiscriptalias")]


def _is_secure(directives: list[Directive]) -> bool:
    engines = named(directives, "sslengine")
    return bool(engines) and engines[-1].is_on


def _contents(directives: list[Directive]) -> list[object]:
    return [
        (it.name, it.words, _contents(it.children))
        for it in directives
        if not re.fullmatch(_PER_HOST, it.name)
    ]


def _has_other_certificate(host: Directive, site: Site) -> bool:
    theirs, ours = (
        [it.first for it in named(directives, "sslcertificatefile")]
        for directives in (host.children, site.own)
    )
    return bool(theirs) and theirs != ours


def _names(directives: list[Directive]) -> list[str]:
    words = (word for it in named(directives, "servername", "serveralias") for word in it.words)
    return [re.sub(r"^\w+://|:\d+$", "", word.lower()) for word in words]


def _is_ours(name: str, site: Site) -> bool:
    return any(fnmatch(name.lower(), it) for it in _names(site.directives) or ["*"])


def _is_same_name(host: Directive, site: Site) -> bool:
    names = _names(host.children)
    return not names or any(_is_ours(name, site) for name in names)


def _https_redirect(host: Directive, site: Site) -> Directive | None:
    """The directive with which a plain host sends every request to the secure one."""
    if _is_secure(host.children):
        return None
    for it in named(host.children, "redirect", "redirectpermanent"):
        target = re.fullmatch(r"(?:\w+ )?/ https://([^/:]+)(:\d+)?/?", " ".join(it.words))
        if target and _is_ours(target[1], site):
            return it
    rules = named(host.children, "rewriterule")
    tested = {it.first.upper() for it in named(host.children, "rewritecond")}
    is_general = tested <= {"%{SERVER_NAME}", "%{HTTP_HOST}", "%{HTTPS}", "%{SERVER_PORT}"}
    if len(rules) == 1 and is_general and re.fullmatch(_TO_HTTPS, " ".join(rules[0].words[:2])):
        return rules[0]
    return None


def _binds(host: Directive | None, site: Site, is_secure: bool) -> dict[str, bool]:
    """Each address, and whether it has TLS."""
    listening = [_split(it.first) for it in named(site.inherited, "listen")]
    found = []
    for name, port in map(_split, host.words if host else ["*"]):
        matches = [
            (name or their_name, their_port)
            for their_name, their_port in listening
            if port in ("", their_port) and (not name or their_name in ("", name))
        ]
        found += matches or [(name, port or ("443" if is_secure else "80"))]
    return {f"{name}:{port}": is_secure for name, port in found}


def _split(address: str) -> tuple[str, str]:
    """The host and the port, either of which is empty for any."""
    if address.isdigit():
        return "", address
    parts = re.fullmatch(r"(.*?)(?::(\d+|\*))?", address, re.DOTALL)
    assert parts
    name = "" if parts[1].lower() in ("*", "_default_") else parts[1]
    return name, (parts[2] or "").strip("*")


def _certificate(site: Site, is_secure: bool) -> None:
    engine = take(site.directives, "sslengine")
    for name, option in (("sslcertificatefile", "certfile"), ("sslcertificatekeyfile", "keyfile")):
        if (directive := take(site.directives, name)) and is_secure:
            site.set(option, site.path(directive.first), directive)
    if is_secure and "certfile" not in site.translation.values:
        site.refuse(f"{engine} has no SSLCertificateFile here; add certfile and keyfile")
