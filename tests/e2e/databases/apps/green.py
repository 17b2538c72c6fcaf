from gevent import monkey

monkey.patch_all()

from importlib import import_module  # noqa: E402
from os import environ  # noqa: E402

wsgi = import_module(environ["MODULE"]).wsgi
