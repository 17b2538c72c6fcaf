"""The pair of routing rules by which an app hands its reply over to a poller:

response-route-if = equal:${OFFLOAD_TO_POLLER};y disableheaders:
response-route-if = equal:${OFFLOAD_TO_POLLER};y http:10.0.0.5:5500,,/poll/${POLLER_ID}
"""

import re

from forebay._compat.uwsgi.entry import Entry
from forebay._compat.uwsgi.options import Options

_RULE = re.compile(
    r"(?:equal|isequal|eq|==):\$\{(?P<variable>\w+)\};(?P<value>[!-#%-~]+) "
    r"(?:disableheaders:|http:(?P<address>[^,\s{}]+),,(?P<path>/(?:[!-#%-~]|\$\{\w+\})*))",
    re.ASCII,
)
# Rules on what the client sent are routing of another kind.
_OF_THE_REQUEST = re.compile(
    r"\$\{((HTTP|REQUEST|REMOTE|SERVER|CONTENT|SCRIPT|PATH|QUERY|DOCUMENT|UWSGI)_\w+|HTTPS)\}"
)


def translate_offloads(options: Options) -> list[dict[str, str]]:
    """Return the rules, for `offload.Rule`. Any other stays among the options that are left."""
    silencers: dict[tuple[str, str], Entry] = {}
    upstreams: dict[str, str] = {}
    rules, taken = [], []
    for entry in options.left:
        found = _RULE.fullmatch(entry.value) if entry.key == "response-route-if" else None
        if not found or _OF_THE_REQUEST.search(entry.value):
            continue
        variable, value, address, path = found.groups()
        if address is None:
            silencers[variable, value] = entry
        elif (variable, value) in silencers:
            taken += [entry, silencers[variable, value]]
            url = f"http://127.0.0.1{address}" if address.startswith(":") else f"http://{address}"
            is_filled = options.check_filled(entry._replace(value=address))
            if is_filled and options.result.accepts("upstream", f"poller={url}", entry.origin):
                name = upstreams.setdefault(url, f"poller{len(upstreams) + 1 if upstreams else ''}")
                rules.append({"variable": variable, "value": value, "target": name + path})
                options.result.hooks.append(
                    f"the offload rule in {entry.place}; in place of calling uwsgi.add_var, "
                    f"have the app reply with the header Forebay-Proxy: {name}{path}"
                )
    options.left = [entry for entry in options.left if entry not in taken]
    if upstreams:
        options.set("upstream", {name: url for url, name in upstreams.items()}, taken[0])
    return rules
