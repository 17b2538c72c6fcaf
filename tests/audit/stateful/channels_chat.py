from channels.generic.websocket import AsyncWebsocketConsumer
from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application
from load import set_up_django

urlpatterns = set_up_django(
    __name__, CHANNEL_LAYERS={"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
)


class Chat(AsyncWebsocketConsumer):
    groups = ("room",)

    async def receive(self, text_data):
        await self.channel_layer.group_send("room", {"type": "say", "text": text_data})

    async def say(self, event):
        await self.send(event["text"])


app = ProtocolTypeRouter({"http": get_asgi_application(), "websocket": Chat.as_asgi()})
