"""uWSGI's ini files."""
