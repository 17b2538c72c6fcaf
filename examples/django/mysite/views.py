import hashlib

from django import forms
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST


class UploadForm(forms.Form):
    file = forms.FileField()


def index(request: HttpRequest) -> HttpResponse:
    return render(request, "index.html", {"form": UploadForm()})


@require_POST
def upload(request: HttpRequest) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES)
    if not form.is_valid():
        return render(request, "index.html", {"form": form}, status=400)
    file = form.cleaned_data["file"]
    digest = hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    return JsonResponse({"name": file.name, "sha256": digest.hexdigest()})
