from flask import current_app
from load import flask_app


def add():
    current_app.config["COUNT"] += 1
    return str(current_app.config["COUNT"])


def create_app():
    app = flask_app()
    app.config["COUNT"] = 0
    app.get("/add")(add)
    return app
