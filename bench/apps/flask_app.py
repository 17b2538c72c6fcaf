"""One Flask page."""

from flask import Flask

from .payloads import PAGE

app = Flask(__name__)


@app.get("/")
def page() -> bytes:
    return PAGE
