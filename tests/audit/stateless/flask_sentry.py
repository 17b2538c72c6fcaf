import flask_orm
import sentry  # noqa: F401

app = flask_orm.create_app()
