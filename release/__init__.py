"""Builds what a release holds. See CONTRIBUTING.md."""
