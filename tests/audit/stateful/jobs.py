import asyncio
import os
import threading
import time

from fastapi import FastAPI
from load import busy

app = FastAPI()


def finish(step):
    with open(f"jobs-{step}", "a") as file:
        print(os.getpid(), file=file)


def report():
    while not os.path.exists("jobs-may-end"):
        time.sleep(0.5)
    finish("done")


async def export():
    while not os.path.exists("jobs-may-end"):
        await asyncio.sleep(0.5)
    finish("done")


@app.get("/busy")
async def accept():
    finish("begun")
    threading.Thread(target=report, daemon=True).start()
    finish("begun")
    asyncio.create_task(export())  # noqa: RUF006
    return busy()
