"""Carrying what no branch holds from one of a lab's sandboxes to the next.

A session's `kept` folder has it as archives. The host never unpacks those, nor runs git on them.
"""

import shutil
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import structs

from patchlab.errors import name_some
from patchlab.labs.lab import Lab
from patchlab.labs.leftovers import UNMERGED, WORKTREE, shown_name
from patchlab.planning.plan import Plan
from patchlab.records.lab import KeptArchives, Leftover, Repository, SandboxRecord, Session
from patchlab.sandbox.collector import FILES, GIT_FILES
from patchlab.sandbox.payload import STATE, Payload
from patchlab.workspace.git import GitError, joined
from patchlab.workspace.layout import owner
from patchlab.workspace.paths import ancestors, below, collides_with
from patchlab.workspace.store import FOLDER, LINK, SUBMODULE, Change, Store
from patchlab.workspace.workspace_input import WorkspaceInput


def set_kept_archives(
    lab: Lab, session: Session, sandbox: SandboxRecord, refused: Sequence[Change], *, restored: bool
) -> None:
    """Make this session's archives the ones to restore. If `restored`, they include the earlier sessions' files."""
    for earlier in (one for one in lab.sessions if one is not session and not one.is_read_only):
        earlier.kept = None
        earlier.leftovers = [
            structs.replace(one, only_copy=None if restored else "saved") if one.is_restorable else one
            for one in earlier.leftovers
        ]
    entries = {c.path: (c.old and c.old.oid, *c.new) for c in refused if c.new and c.new.mode != SUBMODULE}
    session.kept = KeptArchives(sandbox.baseline, sandbox.created, sandbox.guests, entries)


def drop_old_archives(lab: Lab) -> None:
    for session in lab.sessions:
        if not session.kept and not any(one.only_copy for one in session.leftovers):
            shutil.rmtree(lab.folder / "sessions" / str(session.number) / "kept", ignore_errors=True)


def restore_leftovers(
    payload: Payload, lab: Lab, plan: Plan, workspace: WorkspaceInput, personal: Mapping[str, Path]
) -> None:
    """`personal` are the user's files that the tool gets, by their paths in the container. The record is not saved."""
    session = next((one for one in lab.sessions if one.kept), None)
    if not (session and session.kept and session.leftovers):
        return
    sandbox, store, folder = payload.sandbox, lab.store, lab.session_folder(session.number) / "kept"
    sent = {rest: path for place, path in personal.items() if (rest := below(place, sandbox.home))}
    sent |= {f"workspace/{copy.destination}": Path(copy.host) for copy in plan.options.copies}
    sent["context"] = lab.folder / "context"
    if _saw_withheld_files(store, session.kept, sandbox, workspace.repositories):
        why, has_git, skipped = "may hold files that are now kept out", False, {one.path for one in session.leftovers}
    else:
        why, has_git = "clash with what the new sandbox gets", _restore_git(payload, folder, session.kept, sandbox)
        skipped = _restore_files(payload, store, folder, session, sandbox, sent)
    touched = {folder for path in skipped for folder in (path, *ancestors(path))}

    def stays(one: Leftover) -> bool:
        return one.is_restorable and (not has_git if one.reason in (UNMERGED, WORKTREE) else one.path in touched)

    if staying := [one.path for one in session.leftovers if stays(one)]:
        lab.context.warn(
            "leftovers_not_restored", f"These {why}, so they stay in {folder.parent}: {name_some(staying)}"
        )
    session.leftovers = [structs.replace(one, only_copy="saved") if stays(one) else one for one in session.leftovers]


def _saw_withheld_files(
    store: Store, kept: KeptArchives, sandbox: SandboxRecord, repositories: Sequence[Repository]
) -> bool:
    """Whether the old sandbox had files that are now withheld or excluded. The tool may have copied them anywhere."""
    try:
        gone = [owner(repositories, c.path) for c in store.changes(kept.baseline, sandbox.baseline) if not c.new]
    except GitError:  # The repository has been cloned afresh, and the old baseline went with it.
        return False
    hidden = {one.root: collides_with(store.read_list(one.hidden)) for one in repositories} if gone else {}
    return any(hidden[found[0].root](found[1]) for found in gone if found)


def _restore_git(payload: Payload, folder: Path, kept: KeptArchives, sandbox: SandboxRecord) -> bool:
    if not all((folder / name).exists() for name in GIT_FILES):
        return False
    try:
        payload.add_objects(sandbox.baseline, kept.baseline)  # The tool's commits are built on it.
    except GitError:
        return False
    for name in GIT_FILES:
        payload.copy(folder / name, f"{STATE}/kept/{name}")
    return True


def _restore_files(
    payload: Payload, store: Store, folder: Path, session: Session, sandbox: SandboxRecord, sent: Mapping[str, Path]
) -> set[str]:
    """Returns the shown names of the files that stay out."""
    assert session.kept
    named, refused = {one.path for one in session.leftovers}, session.kept.refused

    def is_named(path: str) -> bool:
        return not named.isdisjoint([path, *ancestors(path)])

    with store.scratch() as scratch:
        with (
            tarfile.open(scratch / FILES, "w", format=tarfile.GNU_FORMAT) as archive,
            _open_archive(folder / FILES) as old,
        ):
            members = {one.name: one for one in old if is_named(shown_name(one.name))}
            wanted = [*members, *(f"workspace/{path}" for path in refused)]
            skipped = _clashing(store, wanted, session.kept, sandbox, sent)
            skipped |= {name for name, one in members.items() if one.islnk() and one.linkname in skipped}
            for member in (one for name, one in members.items() if name not in skipped):
                archive.addfile(member, old.extractfile(member) if member.isreg() else None)
            files = {path: entry for path, entry in refused.items() if f"workspace/{path}" not in skipped}
            for path, (_, mode, oid) in files.items():
                _add_blob(archive, store, f"workspace/{path}", mode, oid)
        if len(skipped) < len(wanted):
            payload.copy(scratch / FILES, f"{STATE}/kept/{FILES}")
    names = (f"./{name}".replace("\n", "\1") for name in members if name not in skipped)
    payload.write(f"{STATE}/restored", joined(names).replace(b"\0", b"\n"))
    return {*map(shown_name, skipped)}


def _open_archive(path: Path) -> tarfile.TarFile:
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        tarfile.open(path, "w").close()
    return tarfile.open(path)


def _clashing(
    store: Store, names: Sequence[str], kept: KeptArchives, sandbox: SandboxRecord, sent: Mapping[str, Path]
) -> set[str]:
    """What the host has added or changed since the old sandbox was made wins over the tool's version."""
    inner = {name: path for name in names if (path := below(name, "workspace")) and not below(path, ".git")}
    entries = store.lookup(sandbox.baseline, {one for path in inner.values() for one in (path, *ancestors(path))})
    in_new_mount = collides_with({path for path in sandbox.guests if f"workspace/{path}" not in sent})
    # A copy that the user no longer passes may hold what they now mean to keep out.
    in_dropped_copy = collides_with({*kept.guests} - {*sandbox.guests})

    def clashes(name: str) -> bool:
        for place in (one for one in (name, *ancestors(name)) if one in sent):
            source = sent[place] / (below(name, place) or "")
            if source.exists() and source.stat().st_ctime > kept.created:
                return True
        if (path := inner.get(name)) is None:
            return False
        replaced = kept.refused[path][0] if path in kept.refused else None
        return (
            (entries[path].oid if path in entries else None) != replaced
            or any(entries[above].mode != FOLDER for above in ancestors(path) if above in entries)
            or in_new_mount(path)
            or in_dropped_copy(path)
        )

    return {*filter(clashes, names)}


def _add_blob(archive: tarfile.TarFile, store: Store, name: str, mode: str, oid: str) -> None:
    member = tarfile.TarInfo(name)
    if mode == LINK:
        member.type, member.linkname = tarfile.SYMTYPE, store.git.text("cat-file", "blob", oid)
        archive.addfile(member)
        return
    member.size, member.mode = store.sizes([oid])[oid], int(mode[-3:], 8)
    with store.git.stream("cat-file", "blob", oid) as content:
        archive.addfile(member, content)
