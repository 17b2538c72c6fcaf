from typing import ClassVar

from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from django.views import View
from load import set_up_django


class Add(View):
    notes: ClassVar = []

    def get(self, request):
        self.notes.append("note")
        return HttpResponse(len(self.notes))


urlpatterns = [*set_up_django(__name__), path("add", Add.as_view())]
app = get_wsgi_application()
