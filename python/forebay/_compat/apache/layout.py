"""Which URL leads to which file: WSGIScriptAlias and Alias."""

import os
import re
from typing import NamedTuple
from urllib.parse import quote

from forebay._compat.apache.directive import Directive, named, take
from forebay._compat.apache.site import Site
from forebay._errors import SettingsError
from forebay._settings.paths import is_under


class Mount(NamedTuple):
    prefix: str  # As it was written, since a final slash counts.
    path: str
    directive: Directive

    @property
    def url(self) -> str:
        return self.prefix.rstrip("/")


class Layout(NamedTuple):
    app: Mount
    aliases: list[Mount]

    def file_for(self, url: str) -> str | None:
        for alias in self.aliases:
            if covers(alias.prefix, url):
                return alias.path + url.removeprefix(alias.url).rstrip("/")
        return self.app.path if covers(self.app.url, url) else None

    def inner(self, url: str) -> str:
        """The path as routes and `static` take it: encoded, and without the mount point."""
        url = url.rstrip("/")
        if is_under(url, self.app.url):
            url = url.removeprefix(self.app.url)
        elif is_under(self.app.url, url):
            url = ""
        return quote(url, safe="/!&'()+,;:@", errors="surrogateescape") or "/"


def covers(prefix: str, url: str) -> bool:
    """As Apache matches: by whole segments, and `/a/` does not cover `/a`."""
    return url.startswith(prefix) if prefix.endswith("/") else is_under(url, prefix)


def plain_url(written: str) -> str:
    return re.sub("/+", "/", written)


def translate_layout(site: Site) -> Layout:
    layout = Layout(_app(site), [])
    if layout.app.url:
        comment = "The app also answers without this prefix, and the paths below leave it out."
        prefix = quote(layout.app.url, errors="surrogateescape")
        site.set("root-path", prefix, layout.app.directive, comment)
    for alias in _mounts(site, "alias"):
        alias.directive.is_read = True
        if earlier := next((it for it in layout.aliases if covers(it.prefix, alias.prefix)), None):
            site.note(f"{alias.directive} is left out, as {earlier.directive} hides it")
        elif is_under(layout.app.path, alias.path):
            site.refuse(f"{alias.directive} would publish the app's source; move the files apart")
        else:
            _refuse_uncovering(alias, layout, site)
            layout.aliases.append(alias)
    if layout.aliases:
        mounts = [f"{layout.inner(it.url)}={it.path}" for it in layout.aliases]
        site.set("static", mounts, "; ".join(str(it.directive) for it in layout.aliases))
    if (documents := take(site.directives, "documentroot")) and layout.app.url:
        site.refuse(f"{documents} is not served; if it should be, add it to static")
    return layout


def _refuse_uncovering(outer: Mount, layout: Layout, site: Site) -> None:
    """A request that finds no file goes on to the next directory here, and not in Apache."""
    for inner in (it for it in layout.aliases if is_under(it.url, outer.url)):
        hidden = outer.path + inner.url.removeprefix(outer.url)
        if os.path.isdir(hidden) and hidden != inner.path:
            site.refuse(f"{inner.directive} hid {hidden}, which forebay would serve; move that")


def _mounts(site: Site, name: str) -> list[Mount]:
    """In the order in which Apache tries them."""
    return [
        Mount(plain_url(it.first), site.path(it.words[1]), it)
        for it in named([*site.own, *site.inherited], name)
        if it.first.startswith("/") and len(it.words) > 1 and (name != "alias" or not it.words[2:])
    ]


def _app(site: Site) -> Mount:
    mounts = _mounts(site, "wsgiscriptalias")
    if not mounts:
        written = named(site.directives, "wsgiscriptalias")[0]
        raise SettingsError(f"{written} needs a URL that starts with a slash, and then a file")
    app = min(mounts, key=lambda it: bool(it.url))
    app.directive.is_read = True
    if app.directive.words[1].endswith("/") and not app.path.endswith((".py", ".wsgi")):
        raise SettingsError(f"{app.directive} names a directory of scripts; name one of them")
    script = app.path.removesuffix(app.url)
    if script != app.path and script.endswith((".py", ".wsgi")) and not os.path.exists(app.path):
        site.refuse(
            f"{app.directive} passes on only the URLs under {app.url}, and forebay passes on all; "
            "deny the others with routes"
        )
        return Mount("/", script, app.directive)
    return app
