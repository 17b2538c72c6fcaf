from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from load import add_to_starlette


@asynccontextmanager
async def lifespan(app):
    app.state.notes = []
    yield


app = add_to_starlette(FastAPI(lifespan=lifespan))


@app.get("/add")
async def add(request: Request):
    request.app.state.notes.append("note")
    return len(request.app.state.notes)
