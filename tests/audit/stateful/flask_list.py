from load import flask_app

app = flask_app()
NOTES = []


@app.get("/add")
def add():
    NOTES.append("note")
    return str(len(NOTES))
