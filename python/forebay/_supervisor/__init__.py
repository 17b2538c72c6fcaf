"""The first process: it binds, starts the others, replaces those that die, and takes signals.

It has one thread and never imports the app.
"""

from forebay._supervisor.front.admin import AdminUnavailable
from forebay._supervisor.main import open_standard_streams, supervise

__all__ = ["AdminUnavailable", "open_standard_streams", "supervise"]
