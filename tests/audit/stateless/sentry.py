import os

import sentry_sdk

sentry_sdk.init(os.environ["COLLECTOR"].replace("//", "//key@") + "/1", traces_sample_rate=0.01)
sentry_sdk.capture_message("started")
