from fastapi import FastAPI
from load import add_to_starlette
from nicegui import ui

app = add_to_starlette(FastAPI())


@ui.page("/")
def page():
    button = ui.button("0", on_click=lambda: button.set_text(str(int(button.text) + 1)))


ui.run_with(app)
