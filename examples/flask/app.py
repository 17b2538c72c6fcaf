"""A Flask app with a page, JSON, an upload and a streamed download. Run: forebay app"""

import hashlib
from collections.abc import Iterator

from flask import Flask, Response, render_template, request

app = Flask(__name__)


@app.get("/")
def index() -> str:
    return render_template("index.html")


@app.get("/api/greeting")
def greeting() -> dict[str, str]:
    name = request.args.get("name", "world")
    return {"greeting": f"Hello, {name}"}


@app.post("/upload")
def upload() -> dict[str, str | None]:
    file = request.files["file"]
    digest = hashlib.sha256()
    while chunk := file.stream.read(64 * 1024):
        digest.update(chunk)
    return {"name": file.filename, "sha256": digest.hexdigest()}


@app.get("/squares.csv")
def squares() -> Response:
    rows = request.args.get("rows", 10_000, type=int)

    def lines() -> Iterator[str]:
        yield "n,square\n"
        for n in range(rows):
            yield f"{n},{n * n}\n"

    return Response(lines(), mimetype="text/csv", headers={"Content-Disposition": "attachment"})
