"""Applies `--log-config` and its like to the loggers of the app's process."""

import json
import logging.config
import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from forebay._app.server_loggers import take_back_server_loggers
from forebay._settings.text_file import read_any_text

# gunicorn fills in the keys that a dict leaves out, and dicts refer to these names.
_GUNICORNS = {
    "version": 1,
    "disable_existing_loggers": False,
    "root": {"level": "INFO", "handlers": ["console"]},
    "handlers": {
        name: {"class": "logging.StreamHandler", "formatter": "generic", "stream": stream}
        for name, stream in (("console", "ext://sys.stdout"), ("error_console", "ext://sys.stderr"))
    },
    "formatters": {
        "generic": {
            "format": "%(asctime)s [%(process)d] [%(levelname)s] %(message)s",
            "datefmt": "[%Y-%m-%d %H:%M:%S %z]",
        }
    },
}


def configure_logging(how: Mapping[str, str], table: Any, is_gunicorn: bool) -> None:
    take_back_server_loggers()
    if how["form"] == "ini":
        defaults = {"__file__": how["path"], "here": os.path.dirname(how["path"])}
        logging.config.fileConfig(
            how["path"], defaults, disable_existing_loggers=False, encoding="utf-8-sig"
        )
        return
    if how["form"] != "dict":
        load = json.loads if how["form"] == "json" else import_module("yaml").safe_load
        table = load(read_any_text(how["path"]))
    logging.config.dictConfig({**_GUNICORNS, **table} if is_gunicorn else table)
