"""Getting the workspace out of a sandbox, whatever state that is in."""

import logging
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Literal

from msgspec import structs

from patchlab.engine.commands import CommandFailed
from patchlab.engine.connection import PodmanError
from patchlab.engine.container_request import ContainerRequest, VolumeMount
from patchlab.engine.engine import Engine
from patchlab.errors import PatchlabError, name_some
from patchlab.records.lab import SandboxRecord
from patchlab.sandbox import not_work, overlay, spares
from patchlab.sandbox.archives import copy_archive, members, pieces, save_file, save_files, saved_name
from patchlab.sandbox.payload import (
    RESULTS,
    STATE,
    as_assignments,
    collecting_settings,
    entry_command,
    result_volume,
    results_folder,
    script_command,
    send_payload,
)
from patchlab.settings.configuration import ReturnLimits
from patchlab.settings.values import format_size
from patchlab.workspace import incoming
from patchlab.workspace.departure import with_uncommitted_work
from patchlab.workspace.git import GitError
from patchlab.workspace.store import Store

log = logging.getLogger(__name__)

NO_TREE = "nothing"  # For `known`, when the host's objects are gone, so that the sandbox must send all of them.

_NOTES = (
    "tree",
    "excess",
    "ending",
    "synced",
    "commits",
    "departure",
    "ignored",
    "rejected",
    "files",
    "odd",
    "git",
    "redundant",
    "code",
    "not-restored",
    "unreachable",
    "installed",
)
UNMERGED_PATCH = "unmerged-branches.patch"
FILES, GIT_FILES = "files.tar", ("git", "git.pack")  # In a session's `kept` folder.
_NOTE_BYTES = 16 * 2**20
_ARTIFACT_BYTES = 2**30


@dataclass(frozen=True)
class Result:
    tree: str
    notes: dict[str, str] = field(default_factory=dict)
    saved: set[str] = field(default_factory=set)  # These and the next are paths from the home.
    archived: set[str] = field(default_factory=set)
    links: set[str] = field(default_factory=set)  # Those that are archived and are not files.
    has: set[Literal["git", "patch"]] = field(default_factory=set)  # The forms in which the tool's git was saved.
    clean_exit: bool = False  # Whether the container wrote it on exit, without being restarted.

    @property
    def files(self) -> list[str]:
        """The paths from the home of the tool's files that the tree lacks."""
        return [line[2:].replace("\1", "\n") for line in self.notes.get("files", "").split("\n")[:-1]]

    def word(self, note: str) -> str:
        return self.notes.get(note, "").strip()

    def paths(self, note: str) -> list[str]:
        return [path.removeprefix("./") for path in self.notes.get(note, "").split("\0")[:-1] if path != "."]


@dataclass(frozen=True)
class Collector:
    store: Store
    sandbox: SandboxRecord
    owner: str
    limits: ReturnLimits
    known: str
    folder: Path | None  # For `saved`, `kept` and the artifacts' archives. Without one, only the tree is read.

    @property
    def engine(self) -> Engine:
        return self.store.context.engine

    def from_running(self) -> Result | None:
        """None if the container stopped meanwhile."""
        settings = collecting_settings(self.sandbox, self.limits, self.known)
        command = script_command("peek", as_assignments(settings if self.folder else settings | {"saved_bytes": "-1"}))
        try:
            with self.engine.commands.output_of(self.sandbox.container, command) as stream:
                result = self._read(_files_of(stream))
            if result:
                return self._checked(result)
        except CommandFailed as failure:
            log.debug("%s", failure.message)
        return None if self.engine.containers.wait(self.sandbox.container, 3) else self._rescue()

    def from_stopped(self, *, afresh: bool) -> Result | None:
        """None if the workspace was never unpacked. `afresh` passes over what the container wrote as it ended."""
        # A container without the volume comes from format 1, and looked for fewer leftovers.
        enough = self.known != NO_TREE and (self.sandbox.has_result_volume or not self.folder)
        if afresh or not (written := (self if enough else replace(self, folder=None))._read_output(self.sandbox)):
            return self._collect_again()
        if not enough and (result := self._collect_again()):
            written = replace(result, notes=result.notes | {"ending": written.word("ending")})
        return replace(written, clean_exit=True)

    def from_volume(self) -> Result | None:
        """What a container wrote as it ended, now that it has been removed."""
        volume = result_volume(self.sandbox.container)
        if not self.engine.volumes.exists(volume):
            return None
        if not (result := self._read_output(self.sandbox)):
            with suppress(PodmanError), self._helper("reader", [VolumeMount(volume, RESULTS)]) as reader:
                result = self._read_output(structs.replace(reader, has_result_volume=True))
        return result and replace(result, clean_exit=True)

    def _collect_again(self) -> Result | None:
        name = self.sandbox.container
        with self.engine.containers.get_archive(name, f"{STATE}/unpacking") as marker:
            if marker:
                return None
        try:
            with send_payload(self.store, self.sandbox) as payload:
                payload.set_mode("collect", self.limits, known=self.known)
            self.engine.containers.start(name)
            self.engine.containers.wait(name)
            if result := self._read_output(self.sandbox):
                return result
        except PodmanError as error:
            log.debug("%s", error.message)
        return self._rescue()

    def _rescue(self) -> Result:
        """Copy the home into a fresh container, and describe it there."""
        self.store.context.info(
            "reading_from_outside", "The sandbox cannot describe its own files, so they are being read from outside."
        )
        sandbox = self.sandbox
        with self._helper("rescue", []) as helper, self._readable() as original:
            # The original files of the user's copies are unknown here, so the copies are skipped.
            helper.unsaved = [*sandbox.unsaved, *map(not_work.literal, sandbox.guests)]
            with send_payload(self.store, helper) as payload:
                payload.add_baseline()
                payload.set_mode("rescue", self.limits, known=self.known)
                payload.write(f"{STATE}/since", "")
                payload.write(f"{STATE}/not-restored", "yes")
                payload.write(f"{STATE}/rescued/.folder", "")
            copies = [(sandbox.container, sandbox.home, posixpath.dirname(sandbox.home))]
            copies += [(original, sandbox.workspace, f"{STATE}/rescued")] if sandbox.checkout or sandbox.spare else []
            for container, path, destination in copies:
                with self.engine.containers.get_archive(container, path) as stream:
                    if stream:
                        self.engine.containers.put_archive(helper.container, destination, self._within_limit(stream))
            self.engine.containers.start(helper.container)
            self.engine.containers.wait(helper.container)
            if result := self._read_output(helper):
                return result
            raise PatchlabError(
                "unreadable_sandbox",
                f"The work could not be read from the container {self.sandbox.container}, which is kept.",
                "If the disk is full, free some space and run `patchlab extract`. `patchlab shell` may still work.",
                details=_read_errors(self.engine, helper.container),
            )

    def _within_limit(self, workspace: IO[bytes]) -> Iterator[bytes]:
        """A sparse file takes no room in the sandbox, but its copy could fill the disk."""
        baseline = self.store.sizes(self.store.new_objects(self.store.empty_tree, self.sandbox.baseline))
        room = 2 * sum(baseline.values()) + 2048 * len(baseline) + self.limits.bytes.value
        for piece in pieces(workspace):
            if (room := room - len(piece)) < 0:
                raise incoming.limit_error(format_size(self.limits.bytes.value))
            yield piece

    @contextmanager
    def _readable(self) -> Iterator[str]:
        """A container with the workspace. Of a stopped one, Podman does not read a mount as the tool saw it."""
        sandbox, state = self.sandbox, self.engine.containers.state(self.sandbox.container)
        if not (sandbox.spare or sandbox.checkout) or (state and state.running):
            yield sandbox.container
            return
        mounts = (
            spares.mounts(sandbox.spare, sandbox.workspace) if sandbox.spare else overlay.mounts(self.engine, sandbox)
        )
        with self._helper("reader", mounts, ["sleep", "86400"]) as reader:
            self.engine.containers.start(reader.container)
            yield reader.container

    @contextmanager
    def _helper(self, role: str, mounts: list[VolumeMount], command: Sequence[str] = ()) -> Iterator[SandboxRecord]:
        original = self.engine.containers.state(self.sandbox.container)
        if original is None and role == "rescue":
            raise PodmanError(f"The container {self.sandbox.container} has just been removed.", "Try again.")
        user = original.user if original else "0"
        name, image = f"{self.sandbox.container}-{role}", self.sandbox.image
        request = ContainerRequest(name, self.owner, image, command or entry_command([]), user, volumes=mounts)
        with self.engine.containers.temporary(request):
            yield structs.replace(
                self.sandbox, container=name, logins=[], checkout=None, spare=None, has_result_volume=False
            )

    def _read_output(self, sandbox: SandboxRecord) -> Result | None:
        place = sandbox.has_result_volume and self.engine.volumes.mountpoint(result_volume(sandbox.container))
        folder = f"{results_folder(sandbox)}/out"
        try:
            stored = (
                self.engine.containers.stored_files(place, "out")
                if place
                else self.engine.containers.written_files(sandbox.container, folder)
            )
            if (result := self._read(stored)) is None:
                with self.engine.containers.get_archive(sandbox.container, folder) as stream:
                    result = self._read(_files_of(stream)) if stream else None
            return self._checked(result) if result else None
        except PatchlabError as error:
            if error.code not in ("git", "bad_result"):
                raise
            log.debug("%s", error.message)
            return None

    def _read(self, files: Iterable[tuple[str, int, IO[bytes]]]) -> Result | None:
        notes, result = dict[str, str](), Result("")
        for name, size, content in files:
            if name in _NOTES:
                notes[name] = os.fsdecode(content.read(_NOTE_BYTES))
            elif name == "pack":
                incoming.receive(self.store, content, size, self.limits)
            elif name == "departure.pack":
                with suppress(GitError):  # The missing trees are noticed.
                    incoming.receive(self.store, content, size, self.limits)
            elif self.folder:
                self._save(name, size, content, self.folder, result)
        if self.folder and "git" in result.has:
            save_file(self.folder / "kept", GIT_FILES[0], [os.fsencode(notes.get("git", ""))], 0)
        if excess := notes.get("excess", "").strip():
            limits = self.limits
            raise incoming.limit_error(
                f"{limits.files:,} files" if excess == "files" else format_size(limits.bytes.value)
            )
        return replace(result, tree=notes["tree"].strip(), notes=notes) if "tree" in notes else None

    def _save(self, name: str, size: int, content: IO[bytes], folder: Path, result: Result) -> None:
        budget = self.limits.saved_bytes.value
        if name == "commits.pack":
            try:
                incoming.receive(self.store, content, size, self.limits)
            except PatchlabError as error:  # The files come back all the same, and the missing trees are noticed.
                log.debug("%s", error.message)
        elif name == "saved.tar":
            copied = copy_archive(content, folder / "kept" / FILES, budget)
            with (folder / "kept" / FILES).open("rb") as archive:
                saved, _ = save_files(archive, folder / "saved", budget, saved_name)
            result.archived.update(copied)
            result.links.update(path for path, is_file in copied.items() if not is_file)
            result.saved.update(saved, result.links)
        elif name == "unmerged.patch" and size <= budget:
            if size == 0 or save_file(folder / "saved", UNMERGED_PATCH, pieces(content), 0):
                result.has.add("patch")
        elif name == GIT_FILES[1] and 0 < size <= budget:
            if save_file(folder / "kept", name, pieces(content), 0):
                result.has.add("git")
        elif re.fullmatch(r"artifact-\d\d?\.tar", name) and size <= _ARTIFACT_BYTES:
            save_file(folder, name, pieces(content), 0)

    def _checked(self, result: Result) -> Result:
        if result.tree != self.sandbox.fetched:
            incoming.check_tree(self.store, self.sandbox.baseline, result.tree, self.limits)
        try:
            tree = with_uncommitted_work(
                self.store, result.word("departure"), self.sandbox.baseline, result.tree, self.limits
            )
        except PatchlabError as error:  # The tool's git must never keep its files from coming back.
            log.debug("%s", error.message)
            return result
        if kept := self.store.changed_paths(result.tree, tree):
            self.store.context.info(
                "uncommitted_work_kept",
                f"The tool has left the commit that held your uncommitted work, which is kept: {name_some(kept)}",
            )
        return replace(result, tree=tree)


def _files_of(archive: IO[bytes]) -> Iterator[tuple[str, int, IO[bytes]]]:
    return ((member.name.partition("/")[2], member.size, content) for member, content in members(archive) if content)


def _read_errors(engine: Engine, container: str) -> str:
    with engine.containers.get_archive(container, f"{STATE}/errors") as stream:
        texts = [content.read(2000) for _, content in members(stream) if content] if stream else []
    return b"".join(texts).decode(errors="replace").strip()
