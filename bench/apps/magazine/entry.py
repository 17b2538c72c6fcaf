import os

from django.core.wsgi import get_wsgi_application

os.environ["DJANGO_SETTINGS_MODULE"] = "bench.apps.magazine.settings"
app = get_wsgi_application()
