"""Containers, through Podman's API."""

import functools
import json
import math
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import IO
from urllib.parse import quote

from msgspec import Struct

from patchlab.engine import bridge, capacity, id_mapping, ports
from patchlab.engine.connection import Connection, PodmanError, runtime_folder
from patchlab.engine.container_request import LAB_LABEL, STATE_LABEL, ContainerRequest, specification
from patchlab.records.storage import cache_key, read_cached, write_record

_CLEAN_UP_SECONDS = 3
_RUNNING = ("running", "paused", "stopping")
_ACCOUNT_SCRIPT = """id -u && id -g &&
    find "$HOME" -maxdepth 3 -path "$HOME/workspace/*" -prune -o \\( -type d -o -type l \\) -print 2>/dev/null"""


class Account(Struct, frozen=True):
    """An image's user."""

    uid: int
    gid: int
    folders: list[str]  # The folders and links near the top of its home.


@dataclass(frozen=True)
class ContainerState:
    running: bool
    started: str  # The start time, or empty if it never started.
    finished: datetime
    exit_code: int
    out_of_memory: bool
    user: str
    environment: dict[str, str]
    changes: str | None  # Its writable layer, on the engine's machine.
    pid: int  # These two are of that machine too.
    log: str | None


class Containers:
    def __init__(self, podman: Connection) -> None:
        self._podman, self._state = podman, str(podman.context.state)

    def create(self, request: ContainerRequest) -> None:
        ports.check_ports(self._podman, request.ports)
        fields = specification(request, self._podman.context.state, capacity.ulimits())
        if id_mapping.needs_mapping(request):
            account = self.account(request)
            fields |= id_mapping.mapping(request, capacity.cached_machine(self._podman), (account.uid, account.gid))
            message = "A writable mount needs other user ids, for which Podman may first copy the image."
            self._podman.context.info("mapping_ids", message)
        answer = self._podman.post_json("/containers/create", fields)
        for warning in answer["Warnings"] or ():
            self._podman.context.warn("podman_warning", f"Podman: {warning}")

    @contextmanager
    def temporary(self, request: ContainerRequest) -> Iterator[None]:
        """Create a container for the block, without starting it. One left by a killed command is replaced."""
        self.remove(request.name)
        try:
            self.create(request)
            yield
        finally:
            self.remove(request.name)

    def state(self, name: str) -> ContainerState | None:
        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        while True:
            response = self._podman.repeatable("get", f"/containers/{name}/json", allow=(404,))
            if not response.ok:
                return None
            container = response.json()
            found = container["State"]
            # Between "stopped" and "exited" Podman 4.3 unmounts the container, even in the middle of an archive.
            if found["Status"] != "stopped" or time.monotonic() > deadline:
                break
            time.sleep(0.01)
        return ContainerState(
            running=found["Status"] in _RUNNING,
            started="" if found["StartedAt"].startswith("0001") else found["StartedAt"],
            finished=datetime.fromisoformat(found["FinishedAt"]),
            exit_code=found["ExitCode"],
            out_of_memory=found["OOMKilled"],
            user=container["Config"]["User"],
            environment=dict(entry.partition("=")[::2] for entry in container["Config"]["Env"]),
            changes=(container["GraphDriver"].get("Data") or {}).get("UpperDir"),
            pid=found["Pid"],
            log=(container["HostConfig"].get("LogConfig") or {}).get("Path"),
        )

    def is_running(self, name: str) -> bool:
        return bool((found := self.state(name)) and found.running)

    def listing(self) -> list[tuple[str, str, bool]]:
        """Name, owner and whether it runs, for each container made from this state folder."""
        filters = json.dumps({"label": [LAB_LABEL]})
        found = self._podman.listing("/containers/json", all=True, filters=filters)
        return [
            (one["Names"][0], one["Labels"][LAB_LABEL], one["State"] in _RUNNING)
            for one in found
            if one["Labels"].get(STATE_LABEL) == self._state and one["Labels"][LAB_LABEL]
        ]

    def initialise(self, name: str) -> None:
        """Do all of a start but running the command. If that fails, so will the start, which then says why."""
        self._podman.request("post", f"/containers/{name}/init", allow=(500,))

    def start(self, name: str) -> None:
        try:
            self._podman.request("post", f"/containers/{name}/start")
        except PodmanError as error:
            if taken := re.search(
                r"(?:listen tcp\d? |bind port )(\S+?):? .*(address already in use)", error.message, re.IGNORECASE
            ):
                raise ports.port_refused(taken[1], taken[2].lower()) from error
            raise
        bridge.fix_address(self._podman)

    def wait(self, name: str, seconds: float | None = None, *, cancellable: bool = False) -> bool:
        """Wait for a container to stop, and say whether it did. Podman's own wait looks only four times a second."""
        deadline = time.monotonic() + (seconds or math.inf)
        pause, sleep = 0.01, self._podman.context.cancellation.sleep if cancellable else time.sleep
        while (found := self.state(name)) and found.running:
            if time.monotonic() > deadline:
                return False
            sleep(pause := min(pause * 1.2, 0.5))
        return True

    def resize(self, name: str, rows: int, columns: int) -> None:
        """Its terminal, if it is still running."""
        self._podman.request("post", f"/containers/{name}/resize", params={"h": rows, "w": columns}, allow=(409, 500))

    def kill(self, name: str) -> None:
        self._podman.request("post", f"/containers/{name}/unpause", allow=(404, 409, 500))
        self._podman.repeatable("post", f"/containers/{name}/stop", params={"timeout": 0}, allow=(404,))

    def remove(self, name: str) -> None:
        """Remove a container, and those that have joined it."""
        parameters = {"force": True, "timeout": 0, "v": True, "depend": True}
        self._podman.repeatable("delete", f"/containers/{name}", params=parameters, allow=(404,))

    def put_archive(self, name: str, folder: str, chunks: Iterable[bytes], *, keep_owners: bool = False) -> None:
        """Unpack a tar stream in the container, running or not. Its user owns the files, unless `keep_owners`."""
        parameters = {"path": folder, "copyUIDGID": not keep_owners}
        self._podman.request("put", f"/containers/{name}/archive", params=parameters, data=chunks)

    @contextmanager
    def get_archive(self, name: str, path: str) -> Iterator[IO[bytes] | None]:
        """A tar stream of a path in the container, running or not; None if there is no such path."""
        parameters = {"path": path}
        response = self._podman.request(
            "get", f"/containers/{name}/archive", params=parameters, stream=True, allow=(404,)
        )
        try:
            yield response.raw if response.ok else None
        finally:
            response.close()

    def written_files(self, name: str, folder: str) -> Iterator[tuple[str, int, IO[bytes]]]:
        """As `stored_files`, for a folder that a stopped container has made."""
        if (found := self.state(name)) and found.changes and not found.running:
            yield from self.stored_files(found.changes, folder)

    def stored_files(self, root: str, folder: str) -> Iterator[tuple[str, int, IO[bytes]]]:
        """Name, size and content of the regular files in a folder below a place in Podman's storage.

        This saves the quarter of a second that an archive takes, and follows no link.
        It yields nothing where that storage is remote or closed to the user.
        """
        if not self._podman.socket:
            return
        with ExitStack() as stack:
            try:
                place = None
                for part in (root, *folder.strip("/").split("/")):
                    place = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=place)
                    stack.callback(os.close, place)
                # Nothing is yielded unless all can be opened.
                regular = [entry.name for entry in os.scandir(place) if entry.is_file(follow_symlinks=False)]
                opener = functools.partial(os.open, dir_fd=place)
                files = {one: stack.enter_context(open(one, "rb", opener=opener)) for one in regular[:100]}
            except OSError:
                return
            yield from ((one, os.fstat(file.fileno()).st_size, file) for one, file in files.items())

    def output(self, name: str, *, follow: bool = False) -> Iterator[bytes]:
        parameters = {"stdout": True, "stderr": True, "follow": follow}
        with closing(self._podman.request("get", f"/containers/{name}/logs", params=parameters, stream=True)) as logs:
            while header := logs.raw.read(8):  # Each piece follows its stream's number and its length.
                yield logs.raw.read(int.from_bytes(header[4:]))

    def account(self, request: ContainerRequest) -> Account:
        """Only a container can tell, so the answer is kept for each image."""
        context, image = self._podman.context, request.image
        if not re.fullmatch(r"[0-9a-f]{64}", image):  # A name may come to mean another image.
            image = self._podman.repeatable("get", f"/images/{quote(image, safe='')}/json").json()["Id"]
        cache = runtime_folder(context) / f"account-{cache_key(f'{image} {request.user}')}.json"
        if known := read_cached(cache, Account, 1):
            return known
        name, command = f"{request.name}-ids", ["sh", "-c", _ACCOUNT_SCRIPT]
        with self.temporary(ContainerRequest(name, request.owner, image, command, request.user)):
            self.start(name)
            self.wait(name)
            printed = os.fsdecode(b"".join(self.output(name)))
        if not (found := re.fullmatch(r"(\d+)\n(\d+)\n(.*)", printed, re.DOTALL)):
            raise PodmanError(f"The ids of the image's user are unknown: `id` printed {printed[:200]!r}.")
        write_record(cache, known := Account(int(found[1]), int(found[2]), found[3].splitlines()), 1)
        return known
