"""Tells the front which segments of a timed request's path its framework took for variables."""
