"""Lays a route's parts over the path that it matched."""

from collections.abc import Sequence

from forebay._worker.patterns.syntax import Part, Variable

# How many final segments it covers, a bit for each variable one, and how many make up its tail.
Pattern = tuple[int, int, int]

# What the link's frame has room for.
_MOST_SEGMENTS = 255
_VARIABLE_BITS = 0xFFFF


def match(parts: Sequence[Part], path: str) -> Pattern | None:
    """None if they do not fit, as when a route is written in a way that is not understood."""
    segments = path.split("/")[1:]
    depth = len(segments)
    if not 0 < depth <= _MOST_SEGMENTS:
        return None
    # Frameworks can make a final slash optional.
    parts = parts[:-1] if parts and parts[-1] == "" else parts
    if not segments[-1]:
        segments.pop()

    tail, extra = 0, len(segments) - len(parts)
    if parts and parts[-1] is Variable.MANY:
        parts = parts[:-1]
        tail = depth - len(parts)
    elif extra > 0 and Variable.MANY in parts:
        place = parts.index(Variable.MANY)
        parts = [*parts[:place], *[Variable.ONE] * extra, *parts[place:]]
    elif extra > 0:
        # A converter of the app's own has taken slashes, or a regular expression has no end.
        parts = parts[:-1] if parts and parts[-1] is Variable.ONE else parts
        tail = depth - len(parts)
    if len(parts) > len(segments):
        return None

    variables = 0
    for place, part in enumerate(parts):
        if type(part) is not str:
            variables |= 1 << place
        elif part != segments[place]:
            return None
    return depth, variables & _VARIABLE_BITS, tail
