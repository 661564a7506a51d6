"""A lab: its lock, its record, and every change to that record. Nothing else saves one."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from msgspec import structs

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.locks import is_held, locked, locked_if_free
from patchlab.records import claims, migrations, revisions
from patchlab.records.lab import (
    FORMAT,
    Contribution,
    Ending,
    HostMerge,
    LabRecord,
    Leftover,
    Options,
    PendingSync,
    Publication,
    Repository,
    SandboxRecord,
    Session,
    Transition,
    lab_folder,
    now,
)
from patchlab.records.storage import read_record, write_record

if TYPE_CHECKING:
    from patchlab.sandbox.sandbox import Sandbox
    from patchlab.workspace.store import Store

LAB_ID = re.compile(r"[0-9a-f]{8}")


class Lab:
    """Change it only within `editing()`. Each method that changes it saves the record, whole or not at all."""

    def __init__(self, context: Context, lab_id: str, record: LabRecord | None = None) -> None:
        self.context, self.id, self._record = context, lab_id, record
        self.folder = lab_folder(context.state, lab_id)

    @classmethod
    @contextmanager
    def new(cls, context: Context, name: str | None, options: Options) -> Iterator[Self]:
        """Claim an id and a name, and hold the session lock. The lab counts once it has been marked ready."""
        import shutil  # Late, like the sandbox's modules below.

        lab_id, labs = os.urandom(4).hex(), context.state_subfolder("labs")
        record = LabRecord(id=lab_id, name=name, branch=context.configuration.branch_prefix + lab_id, options=options)
        lab, draft = cls(context, lab_id, record), labs / f".{lab_id}"
        draft.mkdir(mode=0o700)
        try:
            with locked(draft / "attendance", shared=True):
                write_record(draft / "lab.json", record, FORMAT)
                with locked(labs / ".names"):
                    if name and (taken := [other.id for other in all_labs(context) if other.name == name]):
                        raise PatchlabError(
                            "name_taken", f"Lab {taken[0]} is already named '{name}'.", "Choose another --name."
                        )
                    draft.rename(lab.folder)
                claims.add(context, lab_id, record.branch)
                yield lab
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    @property
    def record(self) -> LabRecord:
        """As it was when first asked for, or when the lock was last taken."""
        return self._record or self.reload()

    def reload(self) -> LabRecord:
        try:
            self._record = read_record(self.folder / "lab.json", LabRecord, FORMAT, migrations.LAB)
        except OSError as error:
            if not os.path.lexists(self.folder):
                raise unknown_lab(self.id) from None
            raise PatchlabError(
                "damaged_record",
                f"{error.filename} cannot be read: {error.strerror}.",
                f"Restore it, or run `patchlab destroy {self.id} --force`.",
            ) from error
        return self._record

    @property
    def name(self) -> str | None:
        return self.record.name

    @property
    def branch(self) -> str:
        return self.record.branch

    @property
    def options(self) -> Options:
        return self.record.options

    @property
    def repositories(self) -> list[Repository]:
        return self.record.repositories

    @property
    def top_level(self) -> list[Repository]:
        return self.record.top_level

    @property
    def sessions(self) -> list[Session]:
        return self.record.sessions

    @property
    def sandbox(self) -> SandboxRecord | None:
        return self.record.sandbox

    @property
    def task(self) -> str | None:
        """The first thing that it was told to do, as far as Patchlab knows."""
        return self.record.task or next((one.prompt for one in self.sessions if one.prompt), None)

    @property
    def installed_packages(self) -> list[str]:
        return sorted({name for one in self.sessions for name in one.installed_packages})

    @property
    def sandbox_sessions(self) -> list[Session]:
        """The session that began the latest sandbox, and those after it."""
        return self.sessions[max((at for at, one in enumerate(self.sessions) if one.began_with), default=0) :]

    # These two import late, since listing labs needs neither git nor Podman.
    @property
    def store(self) -> "Store":
        from patchlab.workspace.store import Store

        return Store(self.context, self.folder / "store")

    def open_sandbox(self) -> "Sandbox":
        from patchlab.sandbox.sandbox import Sandbox

        return Sandbox(self.store, self._sandbox, self.id)

    def is_running(self) -> bool:
        return bool(self.sandbox and self.context.engine.containers.is_running(self.sandbox.container))

    def is_tool_running(self) -> bool:
        return bool(self.sandbox and self.sandbox.launched and self.is_running())

    def contributions_to(self, root: str) -> list[Contribution]:
        return [one.contributions[root] for one in self.sessions if root in one.contributions]

    def applies_to(self, root: str) -> list[Transition]:
        """Those that can still be undone, oldest first."""
        return [one for journal in self.record.applied for one in journal if one.root == root]

    def session_folder(self, number: int) -> Path:
        folder = self.folder / "sessions" / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    # Locks

    @contextmanager
    def editing(self) -> Iterator[Self]:
        """Read the record afresh. No other command can change it until the block ends."""
        if not self.folder.is_dir():
            raise unknown_lab(self.id)
        with self.context.lock(self.folder / "lock", f"changing lab {self.id}"):
            self.reload()
            yield self

    @contextmanager
    def editing_if_free(self) -> Iterator[bool]:
        with ExitStack() as stack:
            try:
                free = stack.enter_context(locked_if_free(self.folder / "lock"))
            except FileNotFoundError:  # It has just been destroyed.
                free = False
            yield free and bool(self.reload())

    def hold_session_lock(self) -> AbstractContextManager[None]:
        """While this is held, other commands leave recording the lab's work to its holder."""
        return locked(self.folder / "attendance", shared=True)

    def is_session_locked(self) -> bool:
        return is_held(self.folder / "attendance")

    # The lab as a whole

    def mark_ready(self, repositories: list[Repository], sessions: list[Session]) -> None:
        self._change(ready=True, repositories=repositories, sessions=sessions)

    def mark_discarded(self) -> None:
        """If the removal is interrupted after this, recovery finishes it."""
        self._change(ready=False)

    def delete(self) -> None:
        import shutil

        # The rename makes the lab vanish at once. `gc` removes what a kill in the slow part leaves.
        shutil.rmtree(self.folder.rename(self.folder.with_name(f".{self.id}")))

    def allow_hosts(self, hosts: Sequence[str], private_hosts: Sequence[str]) -> None:
        allowed = tuple(dict.fromkeys((*self.options.allowed_hosts, *hosts)))
        private = tuple(dict.fromkeys((*self.options.private_hosts, *private_hosts)))
        self._change(options=structs.replace(self.options, allowed_hosts=allowed, private_hosts=private))

    def relocate(self, roots: Mapping[str, str], options: Options) -> None:
        """`roots` gives each repository's new place, by its old one."""
        revisions.relocate(self.folder, roots)
        syncing = self.sandbox.sync.repositories if self.sandbox and self.sandbox.sync else []
        for one in [*self.repositories, *syncing]:
            one.root, one.parent = roots.get(one.root, one.root), one.parent and roots.get(one.parent, one.parent)
        for session in self.sessions:
            session.contributions = {roots[root]: one for root, one in session.contributions.items()}
            session.fallback_patches = {roots[root]: one for root, one in session.fallback_patches.items()}
            session.began_with = {roots[root]: one for root, one in session.began_with.items()}
            session.merges = [structs.replace(one, root=roots[one.root]) for one in session.merges]
        for journal in (self.record.applying, *self.record.applied):
            journal[:] = [structs.replace(one, root=roots[one.root]) for one in journal]
        self._change(options=options, publications={roots[root]: one for root, one in self.record.publications.items()})

    def note_publication(self, root: str, publication: Publication) -> None:
        self._change(publications=self.record.publications | {root: publication})

    def note_task(self, text: str) -> None:
        self._change(task=text)

    def note_issue(self, address: str) -> None:
        self._change(issue=address)

    def mark_published(self, repositories: Collection[Repository]) -> None:
        for one in repositories:
            one.published = one.tip
        self._change()

    def discard_work(self, raw_trees: Mapping[str, str]) -> None:
        """Give up the work in some repositories. `raw_trees` has each one's files without it, by root."""
        for one in (one for one in self.repositories if one.root in raw_trees):
            one.result, one.raw, one.unapplied, one.published = one.base, raw_trees[one.root], [], one.tip
        self._change()

    # Sessions and their sandboxes

    def begin_session(
        self, session: Session, sandbox: SandboxRecord, options: Options, repositories: list[Repository]
    ) -> None:
        """Earlier applies can no longer be undone, since the lab has merged the hosts' changes."""
        self._note_merges(repositories)
        session.began_with = {one.root: (one.result, one.raw) for one in repositories}
        sessions = [*self.sessions, session]
        self._change(
            ready=True, sessions=sessions, sandbox=sandbox, options=options, repositories=repositories, applied=[]
        )

    def mark_sandbox(self, state: Literal["attached", "detached", "stranded"], *, launched: bool | None = None) -> None:
        self._sandbox.state, self._sandbox.launched = state, self._sandbox.launched if launched is None else launched
        self._change()

    def note_ending(self, ending: Ending, exit_code: int | None) -> None:
        self.sessions[-1].ending, self.sessions[-1].exit_code = ending, exit_code
        self._change()

    def note_installed(self, packages: Sequence[str]) -> None:
        session = self.sessions[-1]
        session.installed_packages = sorted({*session.installed_packages, *packages})
        self._change()

    def note_fetched(self, tree: str, sync_token: str) -> None:
        """The store has received this workspace. The token says whether a pending sync had reached it."""
        sandbox = self._sandbox
        if sandbox.sync and sandbox.sync.token == sync_token:
            sandbox.baseline, sandbox.rules = sandbox.sync.tree, sandbox.sync.rules
            if sandbox.sync.rewound_to is None:
                self._note_merges(sandbox.sync.repositories)
                self.record.repositories, self.record.applied = sandbox.sync.repositories, []
                sandbox.recorded = sandbox.sync.tree
            else:
                self.add_rewind_session(sandbox.sync.rewound_to)
        elif not sandbox.sync and tree == sandbox.fetched:
            return
        sandbox.sync, sandbox.fetched = None, tree
        self._change()

    def note_recorded(self, session: Session, leftovers: list[Leftover]) -> None:
        """Mark the fetched work as committed, unless some repository got only a fallback patch."""
        session.leftovers = leftovers
        if not session.fallback_patches:
            self._sandbox.recorded = self._sandbox.fetched
        self._change()

    def close_sandbox(self, layer: str | None, started: str) -> None:
        sandbox, session = self._sandbox, self.sessions[-1]
        session.ended, session.ending = session.ended or now(), session.ending or "stopped"
        sandbox.state, sandbox.launched, sandbox.layer, sandbox.run = "closed", False, layer, started
        self._change()

    def forget_sandbox(self) -> None:
        self._change(sandbox=None)

    def begin_sync(self, sync: PendingSync) -> None:
        self._sandbox.sync = sync
        self._change()

    def add_rewind_session(self, revision: int) -> Session:
        """The record is not saved. A tool that is running goes on in the new session."""
        last = self.sessions[-1]
        session = Session(number=last.number + 1, tool=last.tool, limits=last.limits, rewound_to=revision)
        session.subjects = {f"rewind-{session.number}": f"Rewind to revision {revision}"}
        if last.ended is None:
            session.prompt, session.ending, session.exit_code = last.prompt, last.ending, last.exit_code
            last.ended, last.ending, last.exit_code = now(), "extracted", None
        self.sessions.append(session)
        return session

    def finish_rewind(self) -> None:
        """For a lab without a sandbox."""
        self.sessions[-1].ended, self.sessions[-1].ending = now(), "extracted"
        self._change()

    # Applies

    def begin_apply(self, journal: Sequence[Transition]) -> None:
        self._change(applying=[*journal])

    def finish_apply(self) -> None:
        self._move_bases(self.record.applying)
        self._change(applied=[*self.record.applied, self.record.applying], applying=[])

    def begin_undo(self) -> None:
        self._change(applying=self.record.applied[-1], applied=self.record.applied[:-1])

    def finish_undo(self, backwards: Sequence[Transition]) -> None:
        self._move_bases(backwards)
        for one, repository in ((t, r) for t in self.record.applying for r in self.repositories if t.root == r.root):
            repository.unapplied = sorted({*repository.unapplied, *one.before.unapplied})  # It may have new sessions.
            if repository.exported_as == one.after.head != one.before.head:
                repository.exported = repository.exported_as = None
        self._change(applying=[])

    def mark_exported(self, heads: Mapping[str, str | None]) -> None:
        for one in (one for one in self.repositories if one.root in heads):
            one.exported, one.exported_as = one.result, heads[one.root]
        self._change()

    @property
    def _sandbox(self) -> SandboxRecord:
        assert self.sandbox
        return self.sandbox

    def _note_merges(self, repositories: Sequence[Repository]) -> None:
        bases = {one.root: one.base for one in self.repositories}
        for last, one in ((last, one) for last in self.sessions[-1:] for one in repositories):
            if bases.get(one.root, one.base) != one.base:
                last.merges.append(HostMerge(one.root, bases[one.root], one.base, not last.contributions))

    def _move_bases(self, journal: Sequence[Transition]) -> None:
        for one, repository in ((t, r) for t in journal for r in self.repositories if t.root == r.root):
            applied = set(one.before.unapplied) - set(one.after.unapplied)
            repository.base, repository.branch = one.after.base, one.after.branch
            repository.unapplied = [number for number in repository.unapplied if number not in applied]

    def _change(self, **fields: object) -> None:
        record = structs.replace(self.record, updated=now(), **fields)
        write_record(self.folder / "lab.json", record, FORMAT)
        self._record = record


def lab_ids(context: Context) -> list[str]:
    return sorted(path.name for path in context.state.glob("labs/*") if LAB_ID.fullmatch(path.name))


def read_labs(context: Context) -> tuple[list[Lab], dict[str, PatchlabError]]:
    """Every readable lab, oldest first, and why each of the others cannot be read."""
    labs, errors = [], {}
    for lab in (Lab(context, lab_id) for lab_id in lab_ids(context)):
        try:
            lab.reload()
            labs.append(lab)
        except PatchlabError as error:
            if error.code != "unknown_lab":
                errors[lab.id] = error
    return sorted(labs, key=lambda lab: lab.record.created), errors


def all_labs(context: Context, *, warn: bool = False) -> list[Lab]:
    labs, errors = read_labs(context)
    for lab_id, error in errors.items() if warn else ():
        context.warn("lab_unreadable", f"Skipping lab {lab_id}: {error.message}")
    return labs


def unknown_lab(reference: str) -> PatchlabError:
    return PatchlabError("unknown_lab", f"There is no lab '{reference}'.", "`patchlab list` shows the labs.")
