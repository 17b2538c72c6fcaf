"""Settings are parsed and checked once, here, and travel on as one `Settings` value.

`table` defines the options, `sources` and `command_line` read them, and `resolve` combines them.
Only the value is imported here, since the template and the workers need nothing else.
"""

from forebay._settings.model import Interface, Settings

__all__ = ["Interface", "Settings"]
