import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

MARKUP = "</pre></td><script>document.title='owned'</script><img src=x onerror=alert(1)> `a` | [b](c) @d"


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags, chromium_sandbox=bool(os.geteuid())
        )


@contextmanager
def open_page(path):
    """The page on a narrow screen, and the addresses that it asks for."""
    with chromium() as browser:
        page, asked = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        yield page, asked
