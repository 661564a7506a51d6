"""Stopping containers gently."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from patchlab.engine.connection import Connection


def stop_together(podman: Connection, names: Sequence[str], seconds: int) -> None:
    """Send each its stop signal, and kill those that still run after that time."""

    def stop(name: str) -> None:
        podman.request("post", f"/containers/{name}/stop", params={"timeout": seconds}, allow=(404, 409, 500))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(stop, names))
