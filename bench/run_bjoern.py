"""The command that bjoern lacks: `python -m bench.run_bjoern MODULE:APP PORT`."""

import importlib
import sys

import bjoern

if __name__ == "__main__":
    target, port = sys.argv[1:]
    module, attribute = target.split(":")
    bjoern.run(getattr(importlib.import_module(module), attribute), "127.0.0.1", int(port))
