"""Serving the app on the loopback addresses."""

import errno
import socket
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from patchlab.errors import PatchlabError
from patchlab.web.calls import Site, as_route, no_such_page
from patchlab.web.guard import Guard, Login
from patchlab.web.routes import applying, comments, evidence, lab, labs, new_task, operations, review, settings

ROUTES: list[BaseRoute] = [
    *(
        as_route(*one)
        for module in (labs, new_task, lab, review, comments, applying, evidence, settings, operations)
        for one in module.ROUTES
    ),
    Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    as_route("GET", "/{path:path}", no_such_page),
]


def serve(port: int, on_ready: Callable[[Login], None]) -> None:
    """Until a signal ends it. 0 is any free port. Labs go on afterwards."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(one) for one in _listen(port)]
        login, app = Login(sockets[0].getsockname()[1]), Starlette(routes=ROUTES)
        app.state.site = site = Site(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="patchlab-web-"))))
        stack.callback(site.operations.end)
        configuration = uvicorn.Config(
            Guard(app, login),
            lifespan="off",
            ws="none",
            log_level="critical",  # A route shows its own failure, and a request that Ctrl-C cuts off is none.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        on_ready(login)
        uvicorn.Server(configuration).run(sockets)


def _listen(port: int) -> list[socket.socket]:
    """A browser tries ::1 too for a name under `localhost`, and would give the token to whoever listened there."""
    with ExitStack() as on_failure:
        try:
            sockets = [on_failure.enter_context(socket.create_server(("127.0.0.1", port)))]
            try:
                sockets.append(socket.create_server(("::1", sockets[0].getsockname()[1]), family=socket.AF_INET6))
            except OSError as error:
                if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):  # The machine has no IPv6.
                    raise
        except OSError as error:
            cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {error.strerror}"
            raise PatchlabError("port_unavailable", f"Port {port} {cause}.", "Choose another --port.") from error
        on_failure.pop_all()
    return sockets
