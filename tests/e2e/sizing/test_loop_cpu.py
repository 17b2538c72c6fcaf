"""The CPU of an ASGI route is known, wherever its framework runs the view."""

import pytest

from tests.e2e.helpers.monitoring import ADMIN, wait_for_status

COMPUTE = """
import time

def compute():
    until = time.thread_time() + 0.05
    while time.thread_time() < until:
        pass
"""
FASTAPI = """
from fastapi import FastAPI

app = FastAPI()

@app.middleware("http")
async def in_a_child_task(request, call_next):
    return await call_next(request)

@app.get("/thread")
def in_thread():
    compute()

@app.get("/task")
async def in_task():
    compute()
"""
DJANGO = """
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import HttpResponse
from django.urls import path

def in_thread(request):
    compute()
    return HttpResponse()

async def in_task(request):
    return in_thread(request)

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test")
urlpatterns = [path("thread", in_thread), path("task", in_task)]
app = get_asgi_application()
"""


@pytest.mark.parametrize("code", [FASTAPI, DJANGO], ids=["fastapi", "django"])
def test_views_in_child_tasks_and_threads_are_measured(serve, write, code):
    write("main.py", COMPUTE + code)
    server = serve("main:app", *ADMIN, "--workers", 1)

    assert [server.get(path).status_code for path in ("/thread", "/task")] == [200, 200]

    def measured(status):
        return {it["route"] for it in status["routes"] if (it["cpu_seconds"] or 0) >= 0.05}

    wait_for_status(server, lambda status: measured(status) == {"GET /thread", "GET /task"})
