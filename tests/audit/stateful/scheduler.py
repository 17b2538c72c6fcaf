import os

from apscheduler.schedulers.background import BackgroundScheduler
from load import flask_app

app = flask_app()


def send_digest():
    with open("digests", "a") as file:
        print(os.getpid(), file=file)


scheduler = BackgroundScheduler()
scheduler.add_job(send_digest, "interval", seconds=1)
scheduler.start()
