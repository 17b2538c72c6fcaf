"""A mod_wsgi site, which is only ever migrated and never run."""
