"""Importing other harnesses' tasks. Each is validated like a mined one."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from patchlab import events
from patchlab.bench import consent, history, trees
from patchlab.bench.environments import ScratchStore, TaskEnvironments
from patchlab.bench.exchange import harbor, harbor_scripts, patchgym, swebench
from patchlab.bench.exchange.imported import ExportMetadata, ImportedTask, Listed, checked_metadata
from patchlab.bench.history import TaskOptions
from patchlab.bench.mining import add_if_valid
from patchlab.bench.pool import local_pool
from patchlab.bench.suite import Suite
from patchlab.bench.task import TASK_ID, Bundle, InvalidTask
from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.records.lab import Mount
from patchlab.workspace.host import find_host
from patchlab.workspace.sources import Source
from patchlab.workspace.store import Store

_READERS = {"task.json": patchgym.read_task, "task.toml": harbor.read_task}


@dataclass
class ImportResult:
    imported: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)  # Ids that the suite already had. Those tasks are unchanged.
    skipped: dict[str, str] = field(default_factory=dict)


def import_tasks(
    context: Context, path: Path, out: Path, source: Source | None, options: TaskOptions, jobs: int | None
) -> ImportResult:
    if not (total := sum(1 for _ in _listed(path))):
        hint = "Name a file of SWE-bench instances, a Harbor or PatchGym task, or a folder of those."
        raise PatchlabError("invalid_file", f"{path} holds no tasks.", hint)
    consent.require(context, path, _needs_consent(path))
    result = ImportResult()

    def note(name: str, problem: str | None, line: str = "") -> None:
        if problem:
            result.skipped[name if name not in result.skipped else f"{name} ({len(result.skipped)})"] = problem
        done = len(result.imported) + len(result.present) + len(result.skipped)
        context.emit(events.TaskDone(done, total, name, not problem, f"Skipped. {problem}" if problem else line))

    def readable(suite: Suite) -> Iterator[ImportedTask]:
        present, seen = set(suite.ids()), set()
        for name, read in _listed(path):
            try:
                imported = read()
                if not re.fullmatch(TASK_ID, imported.id) or imported.id in seen:
                    raise InvalidTask("Its id is that of an earlier one, or is not letters, digits and ._- alone.")
                checked_metadata(imported)
            except (InvalidTask, OSError) as error:
                note(name, _reason(error))
                continue
            seen.add(imported.id)
            if imported.id in present:
                result.present.append(imported.id)
                note(imported.id, None, "It is here already.")
            else:
                yield imported

    with Suite.adding_to(context, out) as suite, local_pool(suite.context, suite.objects, jobs) as pool:
        for imported, future in pool.each(functools.partial(_import_one, suite, source, options), readable(suite)):
            try:
                task = future.result().task
            except (PatchlabError, OSError) as error:
                note(imported.id, _reason(error))
            else:
                result.imported.append(task.id)
                note(task.id, None, task.title)
    return result


def _needs_consent(path: Path) -> Iterator[str]:
    for _, read in _listed(path):
        with suppress(PatchlabError, OSError):  # The import itself reports this error.
            if metadata := checked_metadata(imported := read()):
                yield from consent.describe_needs(
                    metadata.terms.image, metadata.terms.requirements, metadata.terms.recipe
                )
            elif imported.files:
                yield from harbor_scripts.describe_needs(imported.files)


def _reason(error: Exception) -> str:
    if isinstance(error, PatchlabError):
        last = error.details.rpartition("\n")[2]
        return error.message if last in error.message else f"{error.message} {last}"
    return f"{Path(error.filename or '').name}: {error.strerror}." if isinstance(error, OSError) else str(error)


def _listed(path: Path) -> Iterator[Listed]:
    if not path.is_dir():
        yield from swebench.read_instances(path)
        return
    if (path / "suite.json").exists():
        raise PatchlabError(
            "invalid_file", f"{path} holds Patchlab's own tasks.", "`patchlab bench run` takes it as it is."
        )
    alone = any((path / name).exists() for name in _READERS)
    folders = [path.resolve()] if alone else sorted(one for one in path.glob("[!.]*") if one.is_dir())
    readers = {one: next((read for name, read in _READERS.items() if (one / name).exists()), None) for one in folders}
    if any(readers.values()):
        yield from ((folder.name, functools.partial(read or _no_task, folder)) for folder, read in readers.items())


def _no_task(folder: Path) -> ImportedTask:
    raise InvalidTask("It has neither a task.json nor a task.toml.")


def _import_one(
    suite: Suite, source: Source | None, options: TaskOptions, environments: TaskEnvironments, imported: ImportedTask
) -> Bundle:
    if not imported.prompt.strip():
        raise InvalidTask("Its prompt is empty.")
    imported = replace(
        imported, title=imported.title or imported.prompt.strip().partition("\n")[0].lstrip("# ").strip()[:200]
    )
    with environments.scratch() as scratch:
        if imported.files and not imported.metadata:
            draft = harbor_scripts.draft(scratch, imported, imported.files)
        else:
            draft = _draft(scratch, imported, checked_metadata(imported), source, options)
        return add_if_valid(suite, scratch, draft)


def _draft(
    scratch: ScratchStore,
    imported: ImportedTask,
    metadata: ExportMetadata | None,
    source: Source | None,
    given: TaskOptions,
) -> Bundle:
    store, options, within = scratch.store, given, ""
    if metadata:
        options = structs.replace(metadata.terms, tests=given.tests, image=given.image or metadata.terms.image)
        imported = replace(imported, title=metadata.title, commit=metadata.commit, date=metadata.date)
    elif not given.tests:
        options = structs.replace(given, tests=imported.tests)
    if imported.files and metadata:
        source, root, commit = None, str(imported.files.resolve()), metadata.base_commit
        if (base := trees.of_folder(store, imported.files)) != metadata.base:
            raise InvalidTask("It has been altered since it was exported: its base.")
    else:
        source, commit = _locate(store, imported, source, metadata.folder if metadata else None)
        root, base, within = str(source.host.root), history.workspace_at(store, source, commit), source.mount.prefix
    hidden = trees.apply(store, base, imported.hidden_tests, "Its test patch", within)
    oracle = trees.apply(store, base, imported.oracle, "Its solution", within)
    task = history.new_task(store, imported.id, base, hidden, options)
    task = structs.replace(
        task,
        **{name: getattr(imported, name) for name in ("title", "commit", "date")},
        repository=root,
        folder=metadata.folder if metadata else within,
        base_commit=commit,
        commands=metadata.commands if metadata and not given.tests else task.commands,
    )
    history.require_commands(task)
    if source:
        task = history.with_earliest_setup(store, source, task)
    return trees.bundle_of(store, task, imported.prompt, hidden, oracle)


def _locate(store: Store, imported: ImportedTask, source: Source | None, folder: str | None) -> tuple[Source, str]:
    named = Path(imported.repository) if imported.repository else None
    host = source.host if source else find_host(store.context, named) if named else None
    if host is None:
        raise InvalidTask("Its files are in its repository. Name a clone of that with --repository.")
    history.require_sha1(host)
    hexadecimal = re.fullmatch("[0-9a-f]{7,40}", imported.base_commit)
    if not (commit := hexadecimal and host.resolve(f"{imported.base_commit}^{{commit}}")):
        raise InvalidTask(f"{host.root} has no commit {imported.base_commit[:40]}.")
    store.borrow_from(host)
    return Source(host, Mount(folder if folder is not None else source.mount.prefix if source else "", "")), commit
