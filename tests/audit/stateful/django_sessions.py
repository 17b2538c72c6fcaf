from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from load import set_up_django


def add(request):
    request.session["count"] = request.session.get("count", 0) + 1
    return HttpResponse(request.session["count"])


urlpatterns = set_up_django(
    __name__,
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware"],
)
urlpatterns.append(path("add", add))
app = get_wsgi_application()
