"""Bringing a new version of the app from its import to serving."""
