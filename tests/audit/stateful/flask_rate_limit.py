from flask_limiter import Limiter
from load import flask_app

app = flask_app()
limiter = Limiter(lambda: "everyone", app=app, storage_uri="memory://")


@app.get("/limited")
@limiter.limit("5/day")
def limited():
    return "done"
