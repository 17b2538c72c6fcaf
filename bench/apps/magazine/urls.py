from django.contrib import admin
from django.http import HttpResponse
from django.urls import include, path
from wagtail import urls as pages
from wagtail.admin import urls as editing
from wagtail.documents import urls as documents

from ..payloads import PAGE

urlpatterns = [
    path("", lambda request: HttpResponse(PAGE)),
    path("django-admin/", admin.site.urls),
    path("admin/", include(editing)),
    path("documents/", include(documents)),
    path("pages/", include(pages)),
]
