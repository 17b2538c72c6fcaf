"""Lists what no step has read. Only what is known to guard and run nothing is a mere note."""

import re
from collections.abc import Iterable

from forebay._compat.apache.directive import Directive, walk
from forebay._compat.translation import Translation, look_up

_GUARDS = (
    r"auth.*|<?require.*|allow|deny|order|satisfy|<limit.*|rewrite.*|ssl(verify|require).*|sec.*"
    r"|wsgi(auth|access|dispatch|handler|import).*|script.*|(set|add)handler|proxypass.*"
    r"|include.*|use"
)
_NOTES = {
    r"(start|minspare|maxspare)(servers|threads)|(server|thread)limit|threadsperchild|maxclients"
    r"|maxrequestworkers|max(connections|requests)perchild|asyncrequestworkerfactor": (
        "the MPM's limits are no longer needed, as a connection costs forebay no process or thread"
    ),
    r"(error|custom|transfer|global)log|loglevel|(error)?logformat": (
        "forebay logs to stderr; see log-file, access-log-file and access-log-format"
    ),
    r"ssl(protocol|ciphersuite|honorcipherorder|compression|session.*|options|randomseed"
    r"|usestapling|stapling.*)|protocols": "forebay serves TLS 1.2, 1.3 and HTTP/2 in its own way",
    r"limitrequest(line|fields|fieldsize)|requestreadtimeout": (
        "forebay has its own limits; see max-header-size, header-timeout and io-timeout"
    ),
    r"options|directoryindex|index.*|add(icon.*|type|charset|defaultcharset|encoding|language)"
    r"|defaulticon|(readme|header)name|typesconfig|remove(type|language)|fileetag|expires.*"
    r"|(force)?languagepriority|errordocument": (
        "forebay has its own types, caching and error pages for files, and no listings or indexes"
    ),
    r"wsgidaemonprocess": "the app does not use these processes",
    r"server(name|alias|admin|tokens|signature)|loadmodule|pidfile|mutex|defaultruntimedir"
    r"|hostnamelookups|usecanonicalname|enable(sendfile|mmap)|maxkeepaliverequests|traceenable"
    r"|namevirtualhost|listenbacklog|extendedstatus|rewriteengine|browsermatch|deflate.*"
    r"|wsgi(applicationgroup|passauthorization|socket(prefix|rotation)|chunkedrequest"
    r"|restrict(embedded|stdin|stdout|signal|process)|lazyinitialization|enablesendfile"
    r"|destroyinterpreter|acceptmutex)": "no longer needed",
}
_ADVICE = {
    r"auth.*|satisfy|wsgi(auth|access).*": (
        "forebay checks no passwords and runs no access script; do that in the app or in a proxy"
    ),
    r"<limit.*|<?require.*|allow|deny|order": "routes go by path and address; check in the app",
    r"aliasmatch": "static has no patterns; add each file or directory to it",
    r"rewrite.*|.*match": (
        "routes have no patterns or conditions, so whatever this blocked is now open; "
        "write a route for each plain path, or do it in the app"
    ),
    r"sslcertificatechainfile": "append that file to the one in certfile",
    r"ssl(verify|require|ca).*": "give --client-ca; other conditions on TLS need a proxy in front",
    r"wsgiscriptalias": "one forebay serves one app, so run another for this one",
    r"(set|pass)env": "mod_wsgi put it in each request's environ, while env sets os.environ",
    r"header": "a route can only set a fixed value, for the site or a plain <Location>",
    r"remoteip.*": "name the proxies in forwarded-allow-ips",
    r"<?proxy.*": "forebay is no general proxy; keep one in front",
    r"<macro|use": "macros are not expanded, so write out this site's lines",
    r"(error|custom|transfer|global)log": "forebay starts no program for its log",
}
_OTHER_ADVICE = "forebay has no counterpart here; check what depends on it"


def list_leftovers(directives: list[Directive], translation: Translation) -> None:
    notes: dict[str, list[Directive]] = {}
    refusals: dict[str, list[Directive]] = {}
    for it in (it for it in walk(directives) if not it.is_read):
        is_piped = it.first.startswith("|")
        if not is_piped and (note := look_up(it.name, _NOTES)):
            notes.setdefault(note, []).append(it)
        else:
            refusals.setdefault(look_up(it.name, _ADVICE) or _OTHER_ADVICE, []).append(it)
    for advice, found in refusals.items():
        translation.refusals.append(f"{_describe(found)}: {advice}")
    for note, found in notes.items():
        translation.notes.append(
            f"{note}: {', '.join({it.name: it.title for it in found}.values())}"
        )


def list_skipped(sections: list[Directive], translation: Translation) -> None:
    for section in sections:
        sentence = f"{section} was taken not to hold"
        if guards := describe_guards(section.children):
            translation.refusals.append(f"{sentence}; if it does, see to {guards}")
        else:
            translation.notes.append(sentence)


def describe_guards(directives: list[Directive], but: str | tuple[()] = ()) -> str:
    """Those that guard or run something, unless their names begin with `but`."""
    return _describe(
        it
        for it in walk(directives)
        if re.fullmatch(_GUARDS, it.name)
        and not it.name.startswith(but)
        and " ".join(it.words).lower() != "all granted"
    )


def _describe(directives: Iterable[Directive]) -> str:
    groups: dict[tuple[str, str], list[Directive]] = {}
    for it in directives:
        groups.setdefault((it.name, it.path), []).append(it)
    return "; ".join(
        ", ".join([str(first), *(f"line {it.line}" for it in rest)])
        for first, *rest in groups.values()
    )
