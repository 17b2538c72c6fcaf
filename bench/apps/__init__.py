"""The apps under load. Servers import this package, so it imports nothing of the harness."""
