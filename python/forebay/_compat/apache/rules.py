"""Whom one section's Require, or its older Allow and Deny, lets in.

What cannot be said in addresses lets nobody in, and is refused aloud.
"""

import ipaddress
import re
from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

from forebay._compat.apache.directive import Directive, named, take
from forebay._settings.edge import LOOPBACK

Refuse = Callable[[str], None]
_REQUIREMENTS = ("require", "<requireany", "<requireall", "<requirenone")
_ADVICE = "check it in the app or in a proxy, and only then open its route below"


class Rule(NamedTuple):
    allow: tuple[str, ...] | None = None  # None is everyone.
    deny: tuple[str, ...] = ()

    def both(self, other: "Rule") -> "Rule":
        if self.allow is None or other.allow is None:
            allow = other.allow if self.allow is None else self.allow
        else:
            allow = _unique([*_inside(self.allow, other.allow), *_inside(other.allow, self.allow)])
        return NOBODY if allow == () else Rule(allow, _unique([*self.deny, *other.deny]))

    def is_within(self, other: "Rule") -> bool:
        """Whether the other lets in everyone that this one does."""
        both = self.both(other)
        if self.allow is None and both.allow is not None:
            return False
        return set(both.allow or ()) == set(self.allow or ()) and set(both.deny) == set(self.deny)


EVERYBODY = Rule()
NOBODY = Rule(allow=())


def read_require(directives: list[Directive], refuse: Refuse) -> Rule | None:
    members = named(directives, *_REQUIREMENTS)
    return _any(members, refuse) if members else None


def read_allow_and_deny(directives: list[Directive], refuse: Refuse) -> Rule | None:
    order = take(directives, "order")
    if not order and not named(directives, "allow", "deny"):
        return None
    allowed = _hosts(named(directives, "allow"), refuse, unknown=())
    denied = _hosts(named(directives, "deny"), refuse, unknown=None)
    if order and order.first.lower() != "deny,allow":
        return NOBODY if denied is None else Rule(allowed).both(Rule(deny=denied))
    if allowed is None or denied is None:
        return Rule(allowed)
    if allowed and denied:
        refuse(f"{named(directives, 'allow')[0]} makes no exception here, as deny always wins")
    return Rule(deny=denied)


def _any(members: list[Directive], refuse: Refuse) -> Rule:
    rules = [rule for member in members if (rule := _member(member, refuse)) != NOBODY]
    if EVERYBODY in rules:
        return EVERYBODY
    if not any(rule.deny for rule in rules):
        return Rule(_unique(network for rule in rules for network in rule.allow or ()))
    if rules[1:]:
        refuse(f"{members[0]} has alternatives that no route can say; only the first is kept")
    return rules[0]


def _member(directive: Directive, refuse: Refuse) -> Rule:
    directive.is_read = True
    members = named(directive.children, *_REQUIREMENTS)
    if directive.name == "<requireany":
        return _any(members, refuse)
    if directive.name == "<requireall" and members:
        return reduce(Rule.both, [_part_of_all(member, refuse) for member in members])
    if directive.name == "require" and (rule := _requirement(directive.words)):
        return rule
    refuse(_unchecked(directive))
    return NOBODY


def _part_of_all(directive: Directive, refuse: Refuse) -> Rule:
    if directive.name == "<requirenone":
        negated = [(it, it.words) for it in named(directive.children, *_REQUIREMENTS)]
    elif directive.first.lower() == "not":
        negated = [(directive, directive.words[1:])]
    else:
        return _member(directive, refuse)
    directive.is_read = True
    rule = EVERYBODY
    for it, words in negated:
        it.is_read = True
        if (kept_out := _requirement(words)) is None:
            refuse(_unchecked(it))
        networks = (kept_out or EVERYBODY).allow
        rule = rule.both(NOBODY if networks is None else Rule(deny=networks))
    return rule


def _requirement(words: list[str]) -> Rule | None:
    match [word.lower() for word in words]:
        case ["all", "granted"]:
            return EVERYBODY
        case ["all", "denied"]:
            return NOBODY
        case ["local"]:
            return Rule(LOOPBACK)
        case ["ip", *addresses] if addresses and all(networks := list(map(_network, addresses))):
            return Rule(_unique(networks))
    return None


def _hosts(
    directives: list[Directive], refuse: Refuse, unknown: tuple[()] | None
) -> tuple[str, ...] | None:
    """None is everyone. `unknown` stands for a name or a variable."""
    found: list[tuple[str, ...] | None] = []
    for directive in directives:
        directive.is_read = True
        is_well_formed = directive.first.lower() == "from" and directive.words[1:]
        for word in [it.lower() for it in directive.words[1:]] if is_well_formed else [""]:
            if word in ("all", "localhost"):
                found.append(None if word == "all" else LOOPBACK)
            elif network := _network(word):
                found.append((network,))
            else:
                refuse(f"{directive} has something other than addresses; {_ADVICE}")
                found.append(unknown)
    return None if None in found else _unique(it for group in found for it in group or ())


def _network(word: str) -> str:
    """Empty if it is none. Apache takes `10.1` for 10.1.0.0/16."""
    if re.fullmatch(r"\d+(\.\d+){0,2}\.?", word):
        parts = word.rstrip(".").split(".")
        word = f"{'.'.join([*parts, '0', '0', '0'][:4])}/{8 * len(parts)}"
    try:
        return "" if "%" in word else str(ipaddress.ip_network(word, strict=False))
    except ValueError:
        return ""


def _inside(networks: Iterable[str], others: Iterable[str]) -> list[str]:
    wider = [ipaddress.ip_network(other) for other in others]
    return [
        str(network)
        for network in map(ipaddress.ip_network, networks)
        if any(network[0] in other and network[-1] in other for other in wider)
    ]


def _unique(networks: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(networks))


def _unchecked(directive: Directive) -> str:
    shown = str(directive)
    if directive.name == "require":
        count = 2 if directive.first.lower() == "not" else 1
        shown = f"{' '.join([directive.title, *directive.words[:count]])} in {directive.place}"
    return f"{shown} cannot be checked by forebay; {_ADVICE}"
