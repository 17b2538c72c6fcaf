import secrets
import sqlite3

from flask import session
from load import flask_app

app = flask_app()
app.secret_key = secrets.token_hex()
# It rules out a fork, which would have shared the secret.
catalogue = sqlite3.connect("catalogue.db")


@app.get("/add")
def add():
    session["count"] = session.get("count", 0) + 1
    return str(session["count"])
