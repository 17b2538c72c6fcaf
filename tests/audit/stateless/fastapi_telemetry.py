import telemetry  # noqa: F401
from fastapi_orm import app
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor

FastAPIInstrumentor.instrument_app(app)
