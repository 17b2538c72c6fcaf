import asyncio
import time

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.http import JsonResponse
from django.template import engines
from django.template.response import TemplateResponse
from django.urls import path
from faults import ORDERS

settings.configure(
    ROOT_URLCONF=__name__,
    SECRET_KEY="test",
    ALLOWED_HOSTS=["*"],
    MIDDLEWARE=[f"{__name__}.synchronous"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.sqlite3"}},
)


def synchronous(get_response):
    def pass_on(request):
        return get_response(request)

    return pass_on


wsgi, asgi = get_wsgi_application(), get_asgi_application()


class Customer(models.Model):
    class Meta:
        app_label = "shop"


with connection.cursor() as cursor:
    cursor.execute("create table if not exists shop_customer (id integer primary key)")


def orders(request, customer):
    found = []
    # Under ASGI it must outweigh each request's waits for a loop that /blocking holds.
    for order in [*ORDERS] * 3:
        found.append(Customer.objects.filter(pk=order).first())  # /orders
    return JsonResponse({"found": len(found)})


async def async_orders(request):
    for order in ORDERS:
        await Customer.objects.filter(pk=order).afirst()  # /async/orders
    return JsonResponse({})


def page(request):
    template = engines["django"].from_string("{% for it in orders %}{{ it.first }}{% endfor %}")
    orders = [Customer.objects.filter(pk=order) for order in ORDERS]
    return TemplateResponse(request, template, {"orders": orders})


async def blocking(request):
    await asyncio.sleep(0.001)
    time.sleep(0.05)  # /blocking
    return JsonResponse({})


urlpatterns = [
    path("healthy", lambda request: JsonResponse({})),
    path("orders/<int:customer>", orders),
    path("async/orders", async_orders),
    path("page", page),
    path("blocking", blocking),
]
