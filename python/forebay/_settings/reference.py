"""Rewrites the tables of the options page: `python -m forebay._settings.reference PAGE`."""

import re
import sys
from pathlib import Path

from forebay._settings.hooks import HOOKS
from forebay._settings.table import GROUPS, Option


def render_reference(page: str) -> str:
    """Fill in what stands between `<!-- NAME -->` and `<!-- /NAME -->`, and keep the prose."""
    options = "\n".join(_render_group(title, options) for title, options in GROUPS.items())
    hooks = "".join(f"| `{hook.name}` | {hook.summary} |\n" for hook in HOOKS.values())
    for name, tables in (("options", options), ("hooks", f"| Key | Runs |\n|---|---|\n{hooks}")):
        start, end = page.index(f"<!-- {name} -->"), page.index(f"<!-- /{name} -->")
        page = f"{page[:start]}<!-- {name} -->\n\n{tables}\n{page[end:]}"
    return page


def _render_group(title: str, options: tuple[Option, ...]) -> str:
    head = f"## {title}\n\n| Option | Default | Meaning |\n|---|---|---|\n"
    return head + "".join(map(_render_row, options))


def _render_row(option: Option) -> str:
    summary = _mark_flags(option.summary)
    meaning = [f"{summary}.", option.detail, "Repeatable." if option.repeatable else ""]
    default = _mark_flags(option.default or option.unset)
    return f"| `{option.synopsis}` | {default} | {' '.join(filter(None, meaning))} |\n"


def _mark_flags(text: str) -> str:
    return re.sub(r"--[a-z-]+|\$[A-Z]+", r"`\g<0>`", text)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(render_reference(path.read_text()))
