"""The incidents' routes in Flask."""

import socket
import time
from contextlib import closing
from http.client import HTTPConnection

from flask import Flask, request

from . import incident_work as work
from .payloads import PAGE
from .work import burn

app = Flask(__name__)


@app.get("/")
def page() -> bytes:
    return PAGE


@app.get("/render")
def render() -> bytes:
    return work.wait_then_compute(float(request.args["wait"]), float(request.args["compute"]))


@app.post("/query")
def query() -> bytes:
    return burn(float(request.get_data()))


@app.get("/articles/<slug>")
def article(slug: str) -> bytes:
    return work.wait_then_compute(work.ARTICLE_SECONDS, work.ARTICLE_SECONDS)


@app.get("/call")
def call() -> tuple[bytes, int]:
    try:
        with socket.create_connection(work.service(), float(request.args["timeout"])) as service:
            return PAGE, 200 if service.recv(1) == work.SERVED else 502
    except OSError:
        return PAGE, 504


@app.get("/self-call")
def self_call() -> tuple[bytes, int]:
    with closing(HTTPConnection("127.0.0.1", int(request.environ["SERVER_PORT"]))) as server:
        server.request("GET", f"/call?{request.query_string.decode()}")
        return PAGE, server.getresponse().status


@app.get("/report")
def report() -> bytes:
    time.sleep(work.REPORT_WAITS[0])
    held = work.allocate(work.REPORT_MB * 1024)
    time.sleep(work.REPORT_WAITS[1])
    return held[:1]


@app.get("/leak")
def leak() -> bytes:
    work.leak()
    return PAGE


@app.get("/sleep")
def sleep() -> bytes:
    time.sleep(float(request.args["seconds"]))
    return PAGE


@app.post("/upload")
def upload() -> bytes:
    while request.stream.read(65536):
        pass
    return PAGE


@app.get("/download")
def download() -> bytes:
    return work.allocate(work.DOWNLOAD_KB)
