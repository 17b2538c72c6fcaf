"""The bounds within which the front chooses the number of workers and threads."""
