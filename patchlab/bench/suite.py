"""A suite is the folder that holds tasks, the files that they start from, and the runs on them."""

import shutil
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta, Struct

from patchlab.bench import task as tasks
from patchlab.bench.task import TASK_FORMAT, Bundle, GateName
from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.locks import locked_if_free
from patchlab.records.storage import read_record, write_record
from patchlab.workspace.store import Store

_packing = threading.Lock()


class Rejection(Struct, frozen=True):
    title: str
    reason: str
    terms: str  # A hash of the TaskOptions that were tried.


class Gate(Struct, frozen=True):
    name: GateName
    passed: bool
    detail: str


class AddedIssue(Struct, frozen=True):
    title: str
    issue: str  # Its URL, or else what the user gave.
    gates: Annotated[list[Gate], Meta(min_length=1)]  # Up to the first that it failed.


class Unreproduced(Struct, frozen=True):
    task: str
    title: str
    issue: str
    gate: GateName
    reason: str


class SuiteRecord(Struct):
    """`suite.json`."""

    rejected: dict[str, Rejection] = {}  # By commit.
    mined: list[str] = []  # The commits that have made a task, so that one which the user deletes stays deleted.
    issues: dict[str, AddedIssue] = {}  # By task id.

    @property
    def unreproduced(self) -> list[Unreproduced]:
        lasts = ((name, one, one.gates[-1]) for name, one in self.issues.items())
        return [
            Unreproduced(name, one.title, one.issue, at.name, at.detail) for name, one, at in lasts if not at.passed
        ]


@dataclass(frozen=True)
class Suite:
    context: Context
    folder: Path

    @classmethod
    def open(cls, context: Context, folder: Path) -> Self:
        if not (folder / "suite.json").is_file():
            raise PatchlabError(
                "no_suite",
                f"{folder} is not a folder of tasks: it has no suite.json.",
                "`patchlab bench mine` makes one, and so do `bench add` and `bench import`.",
            )
        suite = cls(context, folder.resolve())
        suite.record()
        return suite

    @classmethod
    def create(cls, context: Context, folder: Path) -> Self:
        """An existing suite is opened instead."""
        if not (folder / "suite.json").exists():
            require_empty(folder)
            folder.mkdir(parents=True, exist_ok=True)
            write_record(folder / "suite.json", SuiteRecord(), TASK_FORMAT)
            (folder / ".gitattributes").write_text("# Converted line endings would alter the tasks.\n* -text\n")
        for name in ("tasks", "objects/pack"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        return cls.open(context, folder)

    @classmethod
    @contextmanager
    def adding_to(cls, context: Context, folder: Path) -> Iterator[Self]:
        """Create or open it, and lock it. A new suite in which nothing has been recorded is removed again."""
        is_new, made = not (folder / "suite.json").exists(), [p for p in (folder, *folder.parents) if not p.exists()]
        suite = cls.create(context, folder)
        with suite.changing():
            try:
                yield suite
            finally:
                if is_new and not suite.ids() and suite.record() == SuiteRecord():
                    suite._remove(made)

    def _remove(self, folders: Sequence[Path]) -> None:
        for name in ("tasks", "objects"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        for name in ("suite.json", ".gitattributes", ".lock"):
            (self.folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # Something else has been put there meanwhile.
            for folder in folders:
                folder.rmdir()

    @property
    def objects(self) -> Path:
        """Not a repository, since an untrusted suite must not be able to configure git."""
        return self.folder / "objects"

    @contextmanager
    def reading(self) -> Iterator[Store]:
        with tempfile.TemporaryDirectory(prefix="patchlab-") as folder:
            store = Store(self.context, Path(folder)).create()
            store.borrow(self.objects)
            yield store

    @contextmanager
    def changing(self) -> Iterator[None]:
        with locked_if_free(self.folder / ".lock") as free:
            if not free:
                raise PatchlabError("busy", f"Another command is changing {self.folder}.", "Wait for it to end.")
            yield

    def record(self) -> SuiteRecord:
        return read_record(self.folder / "suite.json", SuiteRecord, TASK_FORMAT)

    def save_record(self, record: SuiteRecord) -> None:
        write_record(self.folder / "suite.json", record, TASK_FORMAT)

    def ids(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("tasks/[!.]*") if path.is_dir())

    def find(self, references: Sequence[str]) -> list[str]:
        """Resolve whole or partial ids. No references means every task."""
        ids, found = self.ids(), []
        for reference in references:
            matches = [one for one in ids if one == reference] or [one for one in ids if reference and reference in one]
            if not matches and (kept := [one for one in self.record().unreproduced if reference in one.task]):
                message = f"{kept[0].task} did not pass the gate '{kept[0].gate}'. {kept[0].reason}"
                raise PatchlabError("not_reproduced", message, "`patchlab bench add` tries it again.")
            if len(matches) != 1:
                problem = f"could be any of {name_some(matches)}" if matches else "is no task's id"
                raise PatchlabError("unknown_task", f"'{reference}' {problem}.", "`patchlab bench list` shows them.")
            found += matches
        return list(dict.fromkeys(found)) or ids

    def load(self, task_id: str, *, as_edited: bool = False) -> Bundle:
        return tasks.load(self.folder / "tasks" / task_id, as_edited=as_edited)

    def bundles(self, ids: Sequence[str], skipped: dict[str, str], *, as_edited: bool = False) -> Iterator[Bundle]:
        """Damaged or altered tasks cause a warning, and are added to `skipped`."""
        for task_id in ids:
            try:
                yield self.load(task_id, as_edited=as_edited)
            except PatchlabError as error:
                self.context.warn("task_skipped", f"Skipping a task. {error.message} {error.hint}")
                skipped[task_id] = error.message

    def add(self, bundle: Bundle, store: Store) -> None:
        self._store_trees(store, {bundle.task.base, bundle.task.setup.tree})
        tasks.save(bundle, self.folder / "tasks" / bundle.task.id)

    def _store_trees(self, store: Store, trees: Collection[str]) -> None:
        wanted = {oid for tree in trees for oid in store.new_objects(store.empty_tree, tree)}
        with _packing, self.reading() as own:
            if missing := wanted - own.sizes(wanted).keys():
                store.pack(missing, self.objects / "pack")


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        problem = "has other files in it" if folder.is_dir() else "is a file"
        raise PatchlabError("not_empty", f"{folder} {problem}.", "Give --out a new or empty folder.")
