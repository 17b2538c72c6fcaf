from flask import Flask, g, request
from flask_sqlalchemy import SQLAlchemy

db = SQLAlchemy()


class Note(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    text = db.Column(db.String)


def create_app():
    app = Flask(__name__)
    app.config["SQLALCHEMY_DATABASE_URI"] = "sqlite:///flask.db"
    db.init_app(app)
    with app.app_context():
        db.create_all()

    @app.before_request
    def find_user():
        g.user = request.headers.get("User")

    @app.get("/")
    def notes():
        return [note.text for note in Note.query.all()]

    @app.post("/")
    def add():
        db.session.add(Note(text=request.get_data(as_text=True)))
        db.session.commit()
        return "", 201

    return app
