from load import flask_app

app = flask_app()


@app.get("/add")
def add():
    import late_store

    return str(late_store.save())
