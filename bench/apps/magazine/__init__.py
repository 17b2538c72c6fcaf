"""A Wagtail site, set up much as `wagtail start` does. `content.py` fills its database."""
