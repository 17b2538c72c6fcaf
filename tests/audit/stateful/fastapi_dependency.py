from functools import lru_cache
from typing import Annotated

from fastapi import Depends, FastAPI
from load import add_to_starlette

app = add_to_starlette(FastAPI())


class Notes:
    def __init__(self):
        self.count = 0

    def save(self):
        self.count += 1
        return self.count


@lru_cache
def notes():
    return Notes()


@app.get("/add")
async def add(store: Annotated[Notes, Depends(notes)]):
    return store.save()
