import sentry  # noqa: F401
from fastapi_orm import app  # noqa: F401
