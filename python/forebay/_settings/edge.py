"""Parsers for what the front does in a proxy's place: paths, networks, files and upstreams."""

import os
import re

from forebay._settings.values import HEADER_NAME, BadValue, path, text

LOOPBACK = ("127.0.0.0/8", "::1/128")
EVERYONE = ("0.0.0.0/0", "::/0")
# Among proxies: whoever connects, but not the proxies that it names.
NEAREST = "nearest"
SCHEME_HEADERS = ("X-Forwarded-Proto=https", "X-Forwarded-Ssl=on", "X-Forwarded-Protocol=ssl")
_MAX_PATH = 1024
_NETWORK = "an address, a network such as 10.0.0.0/8, or * for all"
_MOUNT = "URL=DIR, such as /static=staticfiles"
_UPSTREAM = "NAME=URL, such as poller=http://127.0.0.1:5500"
_HOST = r"[a-z0-9_.-]+|\[[0-9a-f:.]+\]"
_UPSTREAM_URL = (
    rf"http://(?:{_HOST})(?::(?P<port>[0-9]{{1,5}}))?(?:/[a-z0-9%!$&'()*+,.:;=@_~-]+)*/?"
)


def url_path(value: object) -> str:
    """Parse the start of some URLs. It is decoded and has no final slash, so `/` is empty."""
    from urllib.parse import unquote

    given = text(value, "a path that starts with a slash").strip()
    if not given.startswith("/"):
        raise BadValue("give a path that starts with a slash")
    if found := re.search(r"[*?#<>{}^]|\$$", given):
        raise BadValue(f"give a plain path, which covers all that is below it, with no {found[0]}")
    segments = [segment for segment in unquote(given).split("/") if segment]
    if {".", ".."} & set(segments) or not "".join(segments).isprintable():
        raise BadValue("give a path with no ., .. or control character")
    if len(given) > _MAX_PATH:
        raise BadValue(f"give a path of at most {_MAX_PATH} characters")
    return "".join(f"/{segment}" for segment in segments)


def health_path(value: object) -> str:
    if not (parsed := url_path(value)):
        raise BadValue("that would hide the app's home page; give a path such as /healthz")
    return parsed


def networks(value: object) -> tuple[str, ...]:
    import ipaddress

    given = text(value, _NETWORK).strip()
    if "," in given:
        return tuple(network for part in given.split(",") for network in networks(part))
    if given.lower() in ("*", "none"):
        return EVERYONE if given == "*" else ()
    try:
        interface = ipaddress.ip_interface(given)
    except ValueError:
        raise BadValue(f"give {_NETWORK}") from None
    network = interface.network
    if "%" in given:
        raise BadValue("give the address without its zone")
    if interface.ip != network.network_address:
        raise BadValue(f"give {network} for the network, or {interface.ip} for the one address")
    # Clients' addresses are compared in their IPv4 form.
    if mapped := getattr(network.network_address, "ipv4_mapped", None):
        return (f"{mapped}/{network.prefixlen - 96}",)
    return (str(network),)


def proxies(value: object) -> tuple[str, ...]:
    parts = [part.strip() for part in text(value, _NETWORK).split(",")]
    return sum(((NEAREST,) if it.lower() == NEAREST else networks(it) for it in parts), ())


def scheme_header(value: object) -> tuple[str, ...]:
    """Parse `NAME=VALUE`, or `none`."""
    expected = "NAME=VALUE, such as X-Scheme=https, or none"
    given = text(value, expected).strip()
    if given.lower() == "none":
        return ()
    if not re.fullmatch(rf"{HEADER_NAME}=[ -+\--~]+", given) or len(given) > _MAX_PATH:
        raise BadValue(f"give {expected}")
    return (given,)


def static_mount(value: object) -> tuple[str, str]:
    """Parse `URL=DIR`, or one item of a table."""
    if isinstance(value, tuple) and len(value) == 2:
        url, directory = value
    else:
        url, _, directory = (part.strip() for part in text(value, _MOUNT).partition("="))
    if not isinstance(directory, str | os.PathLike) or not directory or str(url)[:1] != "/":
        raise BadValue(f"give {_MOUNT}")
    return url_path(url), path(directory)


def upstream(value: object) -> tuple[str, str]:
    """Parse `NAME=URL`, or one item of a table. The URL loses any final slash."""
    if isinstance(value, tuple) and len(value) == 2:
        value = "=".join(text(part, _UPSTREAM) for part in value)
    name, equals, url = (part.strip() for part in text(value, _UPSTREAM).partition("="))
    if not equals or not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise BadValue(f"give {_UPSTREAM}")
    if url.lower().startswith("https:"):
        raise BadValue("an upstream is reached without TLS; give an http:// URL")
    match = re.fullmatch(_UPSTREAM_URL, url, re.ASCII | re.IGNORECASE)
    if not match or not 0 < int(match["port"] or 80) < 65536:
        raise BadValue(f"give {_UPSTREAM}, with no user, query or fragment")
    return name, "http" + url[len("http") :].rstrip("/")
