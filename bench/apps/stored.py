"""The Flask page, and ones that any cache may keep."""

from flask import Response

from .flask_app import app
from .payloads import stored_page


@app.get("/stored/<int:kb>")
def stored(kb: int) -> Response:
    return Response(stored_page(kb), headers={"Cache-Control": "public, max-age=3600"})
