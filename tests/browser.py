"""A real Chromium, which can resolve no host but loopback."""

import os
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium_tab(executable, home, *arguments, names=(), **options):
    """`names` lead to loopback."""
    rules = "".join(f"MAP {name} 127.0.0.1, " for name in names)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch_persistent_context(
            home / "profile",
            executable_path=executable,
            env={"PATH": os.environ["PATH"], "HOME": str(home)},
            args=[
                "--disable-background-networking",
                f"--host-resolver-rules={rules}MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                "--no-proxy-server",
                *arguments,
            ],
            **options,
        )
        yield browser.pages[0]
        browser.close()
