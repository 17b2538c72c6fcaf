"""The bodies that every app sends, and that the harness expects."""

PAGE = b"""<!doctype html>
<html lang="en">
<head><meta charset="utf-8"><title>Hello</title></head>
<body><h1>Hello, world</h1><p>A small page, the same from every app.</p></body>
</html>
"""

LARGE_PAGE = b"0123456789abcde\n" * (100 * 1024 // 16)


def receipt(upload: bytes) -> bytes:
    """The reply to a POST, which shows that the app read the whole body."""
    return b"received %d bytes" % len(upload)


def stored_page(kb: int) -> bytes:
    return b"<p>A paragraph.\n" * (kb * 64)
