"""The front, and what the supervisor holds for it so that it can be restarted."""
