"""gunicorn's and uvicorn's flags, and gunicorn's file.

Every start imports `flags`, so that imports each other part only when it is needed.
"""
