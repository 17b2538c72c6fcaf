"""The processes that hold the app: starting them as the front orders, and seeing them out."""
