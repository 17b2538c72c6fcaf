import gradio
from fastapi import FastAPI
from load import add_to_starlette

with gradio.Blocks(analytics_enabled=False) as page:
    clicks, shown = gradio.State(0), gradio.Number()
    gradio.Button().click(lambda it: (it + 1, it + 1), clicks, [clicks, shown], api_name="click")

app = gradio.mount_gradio_app(add_to_starlette(FastAPI()), page, path="/page")
