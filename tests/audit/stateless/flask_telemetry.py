import flask_orm
import telemetry
from opentelemetry.instrumentation.flask import FlaskInstrumentor

app = flask_orm.create_app()
app.before_request(telemetry.count_visit)
FlaskInstrumentor().instrument_app(app)
