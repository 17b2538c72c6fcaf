"""The order of the steps. Each marks the directives it has read, and the last lists the rest."""

from collections.abc import Mapping

from forebay._compat.apache.access import translate_access
from forebay._compat.apache.hosts import choose_site
from forebay._compat.apache.layout import translate_layout
from forebay._compat.apache.leftovers import list_leftovers, list_skipped
from forebay._compat.apache.process import translate_process
from forebay._compat.apache.replies import translate_replies
from forebay._compat.apache.syntax import Parser
from forebay._compat.translation import Translation

_DIFFERENCES = (
    "only this file and what it includes were read, so check Apache's other files for rules "
    "that cover this site",
    "forebay answers for any host name, and gives the app the Authorization header",
)


def read_file(path: str, environ: Mapping[str, str]) -> Translation:
    translation = Translation("Apache", path)
    parser = Parser(translation, environ)
    site = choose_site(parser.read(), translation, parser.root)
    layout = translate_layout(site)
    translate_process(site, layout)
    translate_access(site, layout)
    translate_replies(site, layout)
    list_leftovers(site.directives, translation)
    list_skipped(parser.skipped, translation)
    if parser.from_environment:
        names = ", ".join(sorted(parser.from_environment))
        translation.notes.append(f"these came from the environment, and are now fixed: {names}")
    translation.notes += _DIFFERENCES
    return translation
