import time

from flask import request
from load import flask_app

app = flask_app()
user = None


@app.before_request
def sign_in():
    global user
    user = request.args.get("name")


@app.get("/echo")
def echo():
    time.sleep(0.005)
    return user
