"""One FastAPI page. The route is async, so no thread pool is involved."""

from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from .payloads import PAGE

app = FastAPI()


@app.get("/")
async def page() -> HTMLResponse:
    return HTMLResponse(PAGE)
