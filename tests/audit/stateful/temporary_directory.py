import os
import tempfile

from load import flask_app

app = flask_app()
uploads = tempfile.TemporaryDirectory()


@app.get("/add")
def add():
    os.close(tempfile.mkstemp(dir=uploads.name)[0])
    return str(len(os.listdir(uploads.name)))
