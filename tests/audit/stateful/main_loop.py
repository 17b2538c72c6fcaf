import asyncio

from flask import request
from load import flask_app

app = flask_app()
asyncio.set_event_loop(asyncio.new_event_loop())


@app.get("/echo")
def echo():
    return asyncio.get_event_loop().run_until_complete(asyncio.sleep(0.005, request.args["name"]))
