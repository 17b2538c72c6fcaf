"""The sockets of `--admin`."""

from collections.abc import Sequence

from forebay._errors import ForebayError
from forebay._listeners import Listener, open_listeners
from forebay._supervisor.front.process import Front


class AdminUnavailable(ForebayError):
    """Nothing has been started yet."""


def open_admin(address: str | None) -> list[Listener]:
    try:
        return open_listeners([address] if address else [])
    except ForebayError as error:
        raise AdminUnavailable(f"--admin: {error}") from None


def announce_admin(listeners: Sequence[Listener], front: Front) -> None:
    if listeners:
        front.log("info", f"status page on {', '.join(it.url for it in listeners)}")
    if exposed := [it.url for it in listeners if not it.is_loopback]:
        front.log(
            "warning",
            f"--admin listens beyond loopback, on {exposed[0]}, and asks for no password: anyone "
            "who can reach it sees routes and settings, so keep it off the public network",
        )
