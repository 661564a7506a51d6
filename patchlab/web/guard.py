"""Who may use the app. Every request passes through here before it reaches a route.

A browser sends a host's cookies to all of its ports, and so to a sandbox's published one. The app therefore has a
random host name of its own under `localhost`, and answers to no other.
"""

import secrets
from dataclasses import dataclass, field

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_COOKIE = "patchlab"
_BODY_BYTES = 2**22
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # No other site learns the host name.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_ADVICE = "Open the address that `patchlab web` printed."


@dataclass
class Login:
    """One server's secrets. None is stored, so all end with it."""

    port: int
    name: str = field(default_factory=lambda: f"patchlab-{secrets.token_hex(12)}.localhost")
    token: str = field(default_factory=secrets.token_urlsafe)
    cookie: str = field(default_factory=secrets.token_urlsafe)
    single_use: set[str] = field(default_factory=set)

    @property
    def host(self) -> str:
        return self.name if self.port == 80 else f"{self.name}:{self.port}"

    @property
    def url(self) -> str:
        return f"http://{self.host}/?token={self.token}"

    def single_use_url(self) -> str:
        """For a browser's command line, which other users of the machine can read."""
        self.single_use.add(token := secrets.token_urlsafe())
        return f"http://{self.host}/?token={token}"

    def accepts(self, token: str) -> bool:
        matching = {one for one in (self.token, *self.single_use) if _same(token, one)}
        self.single_use -= matching
        return bool(matching)


class Guard:
    def __init__(self, app: ASGIApp, login: Login) -> None:
        self._app, self._login = app, login

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "http":
            await (self._own_answer(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _own_answer(self, request: Request) -> Response | None:
        login, headers, is_read = self._login, request.headers, request.method in ("GET", "HEAD")
        if not _same(headers.get("host", ""), login.host):
            return PlainTextResponse(f"This is not the app's address. {_ADVICE}", 403)
        if headers.get("origin", f"http://{login.host}" if is_read else "") != f"http://{login.host}":
            return PlainTextResponse("The request does not come from one of the app's pages.", 403)
        if is_read and request.scope["path"] == "/" and login.accepts(request.query_params.get("token", "")):
            # After a redirect, a browser that came by a link from another site would hold back the strict cookie.
            response = PlainTextResponse("Opening Patchlab.", headers={"Refresh": "0; url=/"})
            response.set_cookie(_COOKIE, login.cookie, httponly=True, samesite="strict")
            return response
        if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return PlainTextResponse(f"Another site cannot open the app. {_ADVICE}", 403)
        if not _same(request.cookies.get(_COOKIE, ""), login.cookie):
            return PlainTextResponse(f"This browser is not logged in. {_ADVICE}", 401)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _BODY_BYTES:
            return PlainTextResponse(f"A request may have up to {_BODY_BYTES // 2**20} MiB, of a stated length.", 413)
        return None


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(ascii(given), ascii(secret))
