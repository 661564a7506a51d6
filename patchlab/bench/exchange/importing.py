"""Taking in other harnesses' tasks. Each is validated here, as a mined one is."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from patchlab.bench import consent, history, trees
from patchlab.bench.exchange import harbor, harbor_scripts, patchgym, swebench
from patchlab.bench.exchange.foreign import Foreign, Listed, Passport, checked_passport
from patchlab.bench.history import Terms
from patchlab.bench.mining import admit
from patchlab.bench.pool import Progress, local_pool
from patchlab.bench.suite import Suite
from patchlab.bench.task import TASK_ID, Bundle, Unfit
from patchlab.bench.workshop import Desk, Workshop
from patchlab.errors import PatchlabError
from patchlab.labs.plan import Confirm
from patchlab.records.lab import Mount
from patchlab.workspace.host import find_host
from patchlab.workspace.sources import Source
from patchlab.workspace.store import Store

_READERS = {"task.json": patchgym.read_task, "task.toml": harbor.read_task}


@dataclass
class Intake:
    imported: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)  # The suite has a task of that id, which stays as it is.
    skipped: dict[str, str] = field(default_factory=dict)


def import_tasks(
    path: Path, out: Path, source: Source | None, terms: Terms, jobs: int | None, progress: Progress, confirm: Confirm
) -> Intake:
    if not (total := sum(1 for _ in _listed(path))):
        hint = "Name a file of SWE-bench instances, a Harbor or PatchGym task, or a folder of those."
        raise PatchlabError("invalid_file", f"{path} holds no tasks.", hint)
    if request := consent.request_for(path, _wishes(path)):
        confirm(request)
    suite, intake = Suite.create(out), Intake()

    def note(name: str, problem: str | None, line: str = "") -> None:
        if problem:
            intake.skipped[name if name not in intake.skipped else f"{name} ({len(intake.skipped)})"] = problem
        done = len(intake.imported) + len(intake.present) + len(intake.skipped)
        progress(done, total, name, not problem, f"Skipped. {problem}" if problem else line)

    def readable() -> Iterator[Foreign]:
        present, seen = set(suite.ids()), set()
        for name, read in _listed(path):
            try:
                foreign = read()
                if not re.fullmatch(TASK_ID, foreign.id) or foreign.id in seen:
                    raise Unfit("Its id is that of an earlier one, or is not letters, digits and ._- alone.")
                checked_passport(foreign)
            except (Unfit, OSError) as error:
                note(name, _reason(error))
                continue
            seen.add(foreign.id)
            if foreign.id in present:
                intake.present.append(foreign.id)
                note(foreign.id, None, "It is here already.")
            else:
                yield foreign

    with suite.changing(), local_pool(suite.objects, jobs) as pool:
        for foreign, future in pool.each(functools.partial(_import_one, suite, source, terms), readable()):
            try:
                task = future.result().task
            except (PatchlabError, OSError) as error:
                note(foreign.id, _reason(error))
            else:
                intake.imported.append(task.id)
                note(task.id, None, task.title)
    return intake


def _wishes(path: Path) -> Iterator[str]:
    for _, read in _listed(path):
        with suppress(PatchlabError, OSError):  # It is named when its turn comes.
            if passport := checked_passport(foreign := read()):
                yield from consent.wishes_of(passport.terms.image, passport.terms.requirements)
            elif foreign.files:
                yield from harbor_scripts.wishes(foreign.files)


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


def _no_task(folder: Path) -> Foreign:
    raise Unfit("It has neither a task.json nor a task.toml.")


def _import_one(suite: Suite, source: Source | None, terms: Terms, workshop: Workshop, foreign: Foreign) -> Bundle:
    if not foreign.prompt.strip():
        raise Unfit("Its prompt is empty.")
    foreign = replace(
        foreign, title=foreign.title or foreign.prompt.strip().partition("\n")[0].lstrip("# ").strip()[:200]
    )
    with workshop.desk() as desk:
        if foreign.files and not foreign.passport:
            draft = harbor_scripts.draft(workshop, desk, foreign, foreign.files)
        else:
            draft = _draft(desk, foreign, checked_passport(foreign), source, terms)
        return admit(suite, workshop, desk, draft)


def _draft(desk: Desk, foreign: Foreign, passport: Passport | None, source: Source | None, given: Terms) -> Bundle:
    store, terms, within = desk.store, given, ""
    if passport:
        terms = structs.replace(passport.terms, tests=given.tests, image=given.image or passport.terms.image)
        foreign = replace(foreign, title=passport.title, commit=passport.commit, date=passport.date)
    elif not given.tests:
        terms = structs.replace(given, tests=foreign.tests)
    if foreign.files and passport:
        source, root, commit = None, str(foreign.files.resolve()), passport.base_commit
        if (base := trees.of_folder(store, foreign.files)) != passport.base:
            raise Unfit("It has been altered since it was exported: its base.")
    else:
        source, commit = _locate(store, foreign, source, passport.folder if passport else None)
        root, base, within = str(source.host.root), history.workspace_at(store, source, commit), source.mount.prefix
    hidden = trees.apply(store, base, foreign.hidden_tests, "Its test patch", within)
    oracle = trees.apply(store, base, foreign.oracle, "Its solution", within)
    task = history.outline(store, foreign.id, base, hidden, terms)
    task = structs.replace(
        task,
        **{name: getattr(foreign, name) for name in ("title", "commit", "date")},
        repository=root,
        folder=passport.folder if passport else within,
        base_commit=commit,
        commands=passport.commands if passport and not given.tests else task.commands,
    )
    history.require_commands(task)
    if source:
        task = structs.replace(
            task, setup=structs.replace(task.setup, tree=history.earliest_alike(store, source, task))
        )
    return Bundle(task, foreign.prompt, *(trees.difference(store, base, tree) for tree in (hidden, oracle)))


def _locate(store: Store, foreign: Foreign, source: Source | None, folder: str | None) -> tuple[Source, str]:
    named = Path(foreign.repository) if foreign.repository else None
    host = source.host if source else find_host(named) if named and named.is_dir() else None
    if host is None:
        raise Unfit("Its files are in its repository. Name a clone of that with --repository.")
    hexadecimal = re.fullmatch("[0-9a-f]{7,40}", foreign.base_commit)
    if not (commit := hexadecimal and host.resolve(f"{foreign.base_commit}^{{commit}}")):
        raise Unfit(f"{host.root} has no commit {foreign.base_commit[:40]}.")
    store.borrow_from(host)
    return Source(host, Mount(folder if folder is not None else source.mount.prefix if source else "", "")), commit
