from django.core.wsgi import get_wsgi_application
from django.urls import path
from load import set_up_django

urlpatterns = set_up_django(
    __name__,
    REST_FRAMEWORK={
        "DEFAULT_AUTHENTICATION_CLASSES": [],
        "UNAUTHENTICATED_USER": None,
        "DEFAULT_THROTTLE_CLASSES": ["rest_framework.throttling.AnonRateThrottle"],
        "DEFAULT_THROTTLE_RATES": {"anon": "5/day"},
    },
)

from rest_framework.decorators import api_view  # noqa: E402
from rest_framework.response import Response  # noqa: E402

urlpatterns.append(path("limited", api_view()(lambda request: Response("done"))))
app = get_wsgi_application()
