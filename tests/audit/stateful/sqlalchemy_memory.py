from load import flask_app
from sqlalchemy import create_engine

app = flask_app()
engine = create_engine("sqlite://")
with engine.begin() as connection:
    connection.exec_driver_sql("create table notes (text)")


@app.get("/add")
def add():
    with engine.begin() as connection:
        return str(connection.exec_driver_sql("insert into notes values ('')").lastrowid)
