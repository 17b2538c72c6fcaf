import signal

from flask import request
from load import flask_app

app = flask_app()


@app.get("/echo")
def echo():
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    return request.args["name"]
