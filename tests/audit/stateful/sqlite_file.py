import sqlite3

from load import flask_app

app = flask_app()
db = sqlite3.connect("notes.db", timeout=30)
db.execute("create table if not exists notes (text)")


@app.get("/add")
def add():
    with db:
        return str(db.execute("insert into notes values ('')").lastrowid)
