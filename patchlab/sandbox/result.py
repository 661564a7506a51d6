"""Getting the workspace out of a sandbox, whatever state that is in."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from msgspec import structs

from patchlab.engine import containers, streams
from patchlab.engine.connection import PodmanError
from patchlab.errors import PatchlabError
from patchlab.records.lab import Sandbox
from patchlab.sandbox import overlay
from patchlab.sandbox.archives import defused, members, pieces, save_file, save_files
from patchlab.sandbox.lifecycle import entry_command, verb
from patchlab.sandbox.payload import STATE, sending
from patchlab.settings.configuration import ReturnLimits
from patchlab.settings.values import format_size
from patchlab.workspace import intake
from patchlab.workspace.store import EMPTY_TREE, Store

log = logging.getLogger(__name__)

NOTHING = "nothing"  # As `known`: the host has lost objects that it lent, so all of them must come back.

_NOTES = (
    "tree",
    "excess",
    "ending",
    "synced",
    "subjects",
    "ignored",
    "rejected",
    "files",
    "odd",
    "unmerged",
    "unreachable",
    "installed",
)
UNMERGED_PATCH = "unmerged-branches.patch"
_NOTE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Result:
    tree: str
    notes: dict[str, str] = field(default_factory=dict)
    saved: set[str] = field(default_factory=set)
    orderly: bool = False  # Whether the container wrote it by itself, as it ended.

    @property
    def subjects(self) -> dict[str, str]:
        rows = (row.partition(" ") for row in self.notes.get("subjects", "").split("\n") if row)
        return {commit: subject[:200] for commit, _, subject in rows if subject != "Patchlab sync"}

    def word(self, note: str) -> str:
        return self.notes.get(note, "").strip()

    def paths(self, note: str) -> list[str]:
        return [path.removeprefix("./") for path in self.notes.get(note, "").split("\0")[:-1] if path != "."]


@dataclass(frozen=True)
class Collector:
    store: Store
    sandbox: Sandbox
    lab: str
    limits: ReturnLimits
    known: str
    saved_folder: Path | None  # Where the files go that no tree holds. Without one, they are not looked for.

    def from_running(self) -> Result | None:
        """None if the container stopped meanwhile."""
        saved_bytes = self.limits.saved_bytes.value if self.saved_folder else -1
        command = verb("peek", self.known, *map(str, (self.limits.files, self.limits.bytes.value, saved_bytes)))
        try:
            with streams.output_of(self.sandbox.container, command) as stream:
                result = self._read(_files_of(stream))
            if result:
                return self._checked(result)
        except streams.CommandFailed as failure:
            log.debug("%s", failure.message)
        return None if containers.wait(self.sandbox.container, 3) else self._rescue()

    def from_stopped(self, *, afresh: bool) -> Result | None:
        """None if the workspace was never unpacked. `afresh` passes over what the container wrote as it ended."""
        name = self.sandbox.container
        if not afresh and self.known != NOTHING and (result := self._read_output(name)):
            return replace(result, orderly=True)
        with containers.get_archive(name, f"{STATE}/unpacking") as marker:
            if marker:
                return None
        try:
            with sending(self.store, self.sandbox) as payload:
                payload.instruct("collect", self.limits, known=self.known)
            containers.start(name)
            containers.wait(name)
            if result := self._read_output(name):
                return result
        except PodmanError as error:
            log.debug("%s", error.message)
        return self._rescue()

    def _rescue(self) -> Result:
        """Copy the workspace into a fresh container, and describe it there."""
        log.info("The sandbox cannot describe its own files, so they are being read from outside.")
        with self._stand_in("rescue", []) as stand_in, self._readable() as original:
            with sending(self.store, stand_in) as payload:
                payload.add_baseline()
                payload.instruct("rescue", self.limits, known=self.known)
            with containers.get_archive(original, self.sandbox.workspace) as workspace:
                if workspace:
                    containers.put_archive(stand_in.container, self.sandbox.home, self._capped(workspace))
            containers.start(stand_in.container)
            containers.wait(stand_in.container)
            if result := self._read_output(stand_in.container):
                return result
            raise PatchlabError(
                "unreadable_sandbox",
                f"The work could not be read from the container {self.sandbox.container}, which is kept.",
                "If the disk is full, free some space and run `patchlab extract`. `patchlab shell` may still work.",
                details=_read_errors(stand_in.container),
            )

    def _capped(self, workspace: IO[bytes]) -> Iterator[bytes]:
        """A sparse file takes no room in the sandbox, but its copy could fill the disk."""
        baseline = self.store.sizes(self.store.new_objects(EMPTY_TREE, self.sandbox.baseline))
        room = 2 * sum(baseline.values()) + 2048 * len(baseline) + self.limits.bytes.value
        for piece in pieces(workspace):
            if (room := room - len(piece)) < 0:
                raise intake.too_much(format_size(self.limits.bytes.value))
            yield piece

    @contextmanager
    def _readable(self) -> Iterator[str]:
        """A container with the workspace. Podman would read a stopped one's cached checkout, without its changes."""
        state = containers.state(self.sandbox.container)
        if not self.sandbox.checkout or (state and state.running):
            yield self.sandbox.container
            return
        with self._stand_in("reader", overlay.mounts(self.sandbox, self.lab), ["sleep", "86400"]) as reader:
            containers.start(reader.container)
            yield reader.container

    @contextmanager
    def _stand_in(self, role: str, mounts: list[containers.Volume], command: Sequence[str] = ()) -> Iterator[Sandbox]:
        original = containers.state(self.sandbox.container)
        if original is None:
            raise PodmanError(f"The container {self.sandbox.container} has just been removed.", "Try again.")
        name, image = f"{self.sandbox.container}-{role}", self.sandbox.image
        containers.remove(name)
        try:
            containers.create(
                containers.Request(name, self.lab, image, command or entry_command([]), original.user, volumes=mounts)
            )
            yield structs.replace(self.sandbox, container=name, logins=[], checkout=None)
        finally:
            containers.remove(name)

    def _read_output(self, container: str) -> Result | None:
        try:
            result = self._read(containers.written_files(container, f"{STATE}/out"))
            if result is None:
                with containers.get_archive(container, f"{STATE}/out") as stream:
                    result = self._read(_files_of(stream)) if stream else None
            return self._checked(result) if result else None
        except PatchlabError as error:
            if error.code not in ("git", "bad_result"):
                raise
            log.debug("%s", error.message)
            return None

    def _read(self, files: Iterable[tuple[str, int, IO[bytes]]]) -> Result | None:
        notes, saved = {}, set[str]()
        for name, size, content in files:
            if name in _NOTES:
                notes[name] = os.fsdecode(content.read(_NOTE_BYTES))
            elif name == "pack":
                intake.receive(self.store, content, size, self.limits)
            elif name == "saved.tar" and self.saved_folder:
                saved |= save_files(content, self.saved_folder, self.limits.saved_bytes.value, defused)[0]
            elif name == "unmerged.patch" and self.saved_folder:
                whole = size < self.limits.saved_bytes.value
                saved |= (
                    {UNMERGED_PATCH}
                    if whole and save_file(self.saved_folder, UNMERGED_PATCH, pieces(content), 0)
                    else set()
                )
        if excess := notes.get("excess", "").strip():
            limits = self.limits
            raise intake.too_much(f"{limits.files:,} files" if excess == "files" else format_size(limits.bytes.value))
        return Result(notes["tree"].strip(), notes, saved) if "tree" in notes else None

    def _checked(self, result: Result) -> Result:
        if result.tree != self.sandbox.fetched:
            intake.check_tree(self.store, self.sandbox.baseline, result.tree, self.limits)
        return result


def _files_of(archive: IO[bytes]) -> Iterator[tuple[str, int, IO[bytes]]]:
    return ((member.name.partition("/")[2], member.size, content) for member, content in members(archive) if content)


def _read_errors(container: str) -> str:
    with containers.get_archive(container, f"{STATE}/errors") as stream:
        texts = [content.read(2000) for _, content in members(stream) if content] if stream else []
    return b"".join(texts).decode(errors="replace").strip()
