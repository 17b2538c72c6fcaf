import os
import time

from flask import request
from load import flask_app

app = flask_app()
HOME = os.getcwd()


@app.get("/echo")
def echo():
    os.makedirs(folder := os.path.join(HOME, "users", request.args["name"]), exist_ok=True)
    os.chdir(folder)
    time.sleep(0.005)
    return os.path.basename(os.getcwd())
