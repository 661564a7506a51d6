"""A user's `patchlab web`, and a browser that is logged in to it."""

import http.client
import json
import os
import signal
from contextlib import contextmanager, suppress
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.user import heed_signals

WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 400, "height": 800}
NAME = "<img src=x onerror=alert(1)>\"'&amp;.txt"  # A file's.
_FAULTS = """() => [
    ...document.querySelectorAll("img[src=x], script:not([src^='/static/'])"),
    ...[...document.querySelectorAll("button, .button, input:not([type=hidden]), select, textarea")].filter(
        (one) => !one.title && !document.getElementById(one.getAttribute("aria-describedby"))?.textContent),
].map((one) => one.outerHTML)"""
_OVERFLOW = """() => [document.documentElement, ...document.querySelectorAll("dialog[open]")]
    .some((one) => one.scrollWidth > one.clientWidth)"""


class Server:
    def __init__(self, user, *flags, **keywords):
        self.process = user.start("web", "--json", "--no-browser", *flags, preexec_fn=heed_signals, **keywords)
        self.url = json.loads(self.process.stdout.readline())["url"]
        self.address = urlsplit(self.url)
        self.origin, self.cookie = f"http://{self.address.netloc}", ""

    def ask(self, path, fields=None, **headers):
        """As a page of the app would, unless the headers say otherwise. One that is None is left out."""
        own = {"Host": self.address.netloc, "Origin": self.origin, "Cookie": self.cookie} | headers
        connection = http.client.HTTPConnection("127.0.0.1", self.address.port, timeout=60)
        method, body = ("GET", None) if fields is None else ("POST", urlencode(fields))
        connection.request(method, path, body, {name.replace("_", "-"): one for name, one in own.items() if one})
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def log_in(self):
        response = self.ask(f"/?{self.address.query}")
        self.cookie = response.headers["Set-Cookie"].partition(";")[0]
        return response

    def stop(self):
        """As Ctrl-C at its terminal does."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGINT)
        errors = self.process.communicate(timeout=60)[1].decode()
        assert (self.process.returncode, "Traceback" in errors) == (0, False), errors


class App:
    def __init__(self, server, page, pictures):
        self.server, self.page, self.pictures, self.complaints = server, page, pictures, []
        page.on("pageerror", lambda error: self.complaints.append(error))
        page.on("console", lambda one: "Content Security Policy" in one.text and self.complaints.append(one.text))
        page.goto(server.url)
        page.wait_for_url(f"{server.origin}/")
        self.main, self.dialog = page.locator("main"), page.locator("dialog[open]")

    def go(self, path):
        self.page.goto(self.server.origin + path)

    def press(self, name, within=None):
        (within or self.main).get_by_role("button", name=name, exact=True).click()

    def confirm(self, name):
        self.press(name, self.dialog)

    def follow(self, name):
        self.page.get_by_role("link", name=name).first.click()

    def fill(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)

    def shows(self, text, within=None):
        expect(within or self.main).to_contain_text(text)
        self.page.wait_for_load_state()

    @contextmanager
    def scripts_held_back(self):
        held = []
        self.page.route("**/static/app.js", lambda route: held.append(route), times=1)
        yield
        held.pop().continue_()

    def check(self, name):
        """No markup has come alive, every control has help, and nothing is wider than a phone."""
        self.page.wait_for_load_state()
        assert (self.page.evaluate(_FAULTS), self.complaints) == ([], [])
        for size, scheme in ((NARROW, "dark"), (WIDE, "light")):
            self.page.set_viewport_size(size)
            if self.pictures:
                self.page.emulate_media(color_scheme=scheme)
                self.page.screenshot(
                    path=self.pictures / f"{name}-{size['width']}.png", full_page=not self.dialog.count()
                )
            assert not self.page.evaluate(_OVERFLOW), name


@contextmanager
def open_app(user, pictures=None, **keywords):
    expect.set_options(timeout=90_000)
    server = Server(user, **keywords)
    try:
        with chromium() as browser:
            page = browser.new_context(viewport=WIDE).new_page()
            page.set_default_timeout(90_000)
            yield App(server, page, pictures)
    finally:
        if server.process.returncode is None:
            server.stop()
