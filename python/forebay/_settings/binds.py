"""Chooses the addresses from `bind`, `host`, `port`, systemd's sockets and `$PORT`."""

import os
from collections.abc import Mapping, Sequence

from forebay._errors import SettingsError
from forebay._settings import values
from forebay._settings.address import Bind, InheritedAddress, TcpAddress, UnixAddress
from forebay._settings.given import Given, Layer, bad_value, parse_given, parse_value
from forebay._settings.paths import absolute
from forebay._settings.table import DEFAULT_HOST, DEFAULT_PORT, OPTIONS

_FIRST_SYSTEMD_DESCRIPTOR = 3


def systemd_layer(environ: Mapping[str, str]) -> Layer:
    """The sockets that systemd passed to this very process, as a `bind`."""
    text = environ.get("LISTEN_FDS")
    if not text or environ.get("LISTEN_PID") != str(os.getpid()):
        return {}
    count = parse_value(values.whole_number(0, 1024), text, "LISTEN_FDS")
    binds = [Bind(InheritedAddress(_FIRST_SYSTEMD_DESCRIPTOR + index)) for index in range(count)]
    return {"bind": Given(binds, "LISTEN_FDS")} if binds else {}


def named_binds(
    layers: Sequence[Layer], environ: Mapping[str, str], has_domain: bool = False
) -> Given:
    """The strongest layer that names an address decides between `bind` and `host` with `port`."""
    parts: Layer = {}
    for layer in layers:
        own_parts = {name: layer[name] for name in ("host", "port") if name in layer}
        if "bind" in layer and not parts:
            for part in own_parts.values():
                raise SettingsError(
                    f"{layer['bind'].origin} and {part.origin} both set the address; remove one"
                )
            return layer["bind"]
        parts = own_parts | parts

    if has_domain and "port" not in parts:
        host = parts["host"].value if "host" in parts else ""
        usual = [Bind(TcpAddress(host, 443), "https"), Bind(TcpAddress(host, 80), "http")]
        return Given(usual, "--domain")
    # A platform that sets $PORT reaches the server from outside its container.
    platform_port = environ.get("PORT")
    if platform_port and "port" not in parts:
        parts["port"] = parse_given(OPTIONS["port"], platform_port, "PORT")
    host = parts["host"].value if "host" in parts else "" if platform_port else DEFAULT_HOST
    port = parts["port"].value if "port" in parts else DEFAULT_PORT
    return Given([Bind(TcpAddress(host, port))], "--port")


def normal_forms(given: Given, tls: Given | None, protocol: str) -> tuple[str, ...]:
    """`tls` is any setting that brings a certificate."""
    usual = "https" if tls and protocol == "http" else protocol
    if not given.value:
        raise bad_value(given.origin, [], "give at least one address")
    binds: list[Bind] = []
    for address, scheme in given.value:
        if isinstance(address, UnixAddress):
            address = UnixAddress(absolute(address.path, given.directory))
        bind = Bind(address, scheme or usual)
        if bind.scheme == "https" and not tls:
            raise bad_value(given.origin, str(bind), "give --certfile too, or an http:// address")
        if isinstance(address, TcpAddress) and address.port == 0:
            binds.append(bind)
        elif twin := next((it for it in binds if it.address == address and it != bind), None):
            how = "with and without TLS" if "uwsgi" not in (twin.scheme, bind.scheme) else "twice"
            raise SettingsError(f"{given.origin} has {address} {how}; remove one")
        elif bind not in binds:
            binds.append(bind)
    if tls and not any(bind.scheme == "https" for bind in binds):
        others = "begins with http://" if usual == "https" else "is without TLS"
        raise SettingsError(
            f"{tls.origin} is given, but every address {others}; add one that begins with https://"
        )
    return tuple(map(str, binds))
