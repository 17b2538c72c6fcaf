from load import flask_app
from prometheus_client import REGISTRY, Counter

app = flask_app()
notes = Counter("notes", "Notes that were saved")


@app.get("/add")
def add():
    notes.inc()
    return str(int(REGISTRY.get_sample_value("notes_total")))
