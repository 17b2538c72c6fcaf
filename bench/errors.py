"""The one way in which a run fails."""


class BenchError(Exception):
    """Something could not be measured. A missed mark is a result, not an error."""
