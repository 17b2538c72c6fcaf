"""The least that a Django site with a template and a form needs."""

import os

SECRET_KEY = os.environ.get("DJANGO_SECRET_KEY", "insecure-key-for-this-example")
ALLOWED_HOSTS = os.environ.get("DJANGO_ALLOWED_HOSTS", "127.0.0.1,localhost").split(",")

ROOT_URLCONF = "mysite.urls"
INSTALLED_APPS = ["mysite"]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
