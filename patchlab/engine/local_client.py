"""HTTP to the Podman service that Patchlab has started on this machine.

podman-py serves every other address. Importing it takes a fifth of a second, which would be a sixth of a warm start.
"""

import http.client
import json
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partialmethod
from pathlib import Path
from typing import Any
from urllib.parse import urlencode


@dataclass
class Response:
    raw: http.client.HTTPResponse

    @property
    def status_code(self) -> int:
        return self.raw.status

    @property
    def ok(self) -> bool:
        return self.raw.status < 400

    @cached_property
    def text(self) -> str:
        return self.raw.read().decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.text)

    def close(self) -> None:
        self.raw.close()


@dataclass(frozen=True)
class LocalClient:
    """Its calls are those of podman-py's APIClient. Each has a connection of its own, so threads may share it."""

    socket: Path

    def _request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, object] = {},
        data: str | Iterable[bytes] | None = None,
        headers: Mapping[str, str] = {},
        timeout: float | None = None,
        stream: bool = False,
        compatible: bool = False,
    ) -> Response:
        target = f"{'/v1.40' if compatible else '/v5.0.0/libpod'}{path}?{urlencode(params, doseq=True)}"
        connection = http.client.HTTPConnection("podman")
        with socket.socket(socket.AF_UNIX) as connection.sock:  # The response keeps it open for as long as it needs.
            connection.sock.settimeout(timeout)
            connection.sock.connect(str(self.socket))
            try:
                with suppress(BrokenPipeError, ConnectionResetError):  # Podman may refuse before it has read all.
                    connection.request(method, target, data, dict(headers))
                response = Response(connection.getresponse())
                if not stream:
                    _ = response.text
            except http.client.HTTPException as error:
                raise OSError(str(error)) from error
        return response

    get = partialmethod(_request, "GET")
    post = partialmethod(_request, "POST")
    put = partialmethod(_request, "PUT")
    delete = partialmethod(_request, "DELETE")

    def close(self) -> None:
        """It holds nothing between calls."""
