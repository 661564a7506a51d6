"""Mining a repository's history for tasks."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from patchlab.bench import consent, history
from patchlab.bench.history import Commit, Terms
from patchlab.bench.pool import Progress, local_pool
from patchlab.bench.suite import Rejection, Suite
from patchlab.bench.task import Bundle, Unfit, digest
from patchlab.bench.validation import validate
from patchlab.bench.workshop import Desk, Workshop
from patchlab.errors import PatchlabError
from patchlab.labs.plan import Confirm
from patchlab.labs.requirements import Requirements
from patchlab.settings.project import Requirements as Wishes
from patchlab.settings.project import load_project
from patchlab.tools.discovery import Catalogue
from patchlab.workspace.sources import Source, resolve_sources

log = logging.getLogger(__name__)


@dataclass
class Yield:
    candidates: int
    new: int  # Those that were looked at this time.
    tasks: list[str] = field(default_factory=list)
    rejected: dict[str, Rejection] = field(default_factory=dict)
    faults: int = 0  # Of the rejected, those that could not be judged, and are tried again the next time.


def source_and_terms(repository: Path, terms: Terms, confirm: Confirm) -> tuple[Source, Terms]:
    """The terms gain what today's .patchlab.json asks for, once that is trusted."""
    (source,) = resolve_sources([(repository, ".")])
    wishes = Requirements({folder: load_project(folder) for folder in (source.host.root, source.path)}, {})
    for request in wishes.trust_requests(Catalogue([], {})):
        if request.status != "trusted":
            confirm(request)
    services = tuple(name for file in wishes.files for name in file.project.requirements.services)
    needed = Wishes(tuple(sorted(wishes.packages)), services, environment_variables=wishes.variables)
    return source, structs.replace(terms, requirements=needed, ignore_detected=tuple(sorted(wishes.ignored)))


def mine(
    source: Source, out: Path, terms: Terms, most: int, jobs: int | None, progress: Progress, *, retry: bool
) -> Yield:
    if not source.host.head():
        raise PatchlabError("no_history", f"{source.host.root} has no commits.", "Mine a repository that has some.")
    commits, suite = history.commits_of(source.host, f"--max-count={most}", "HEAD"), Suite.create(out)
    if suite.folder.is_relative_to(source.host.root):
        log.warning("%s is inside the repository, where a tool that works on it can find the answers.", out)
    key = digest(repr((source.mount.prefix, terms)).encode(errors="replace"))[:16]
    with suite.changing():
        ledger, found = suite.ledger(), Yield(len(commits), 0)
        known = _known_tasks(suite, source, commits)
        for one in commits:
            if one.id in ledger.mined and one.id not in known:
                ledger.rejected[one.id] = Rejection(one.subject, "Its task was deleted. --retry makes it again.", key)
        suite.save_ledger(ledger)
        settled = {commit for commit, one in ledger.rejected.items() if one.terms == key and not retry}
        due = [commit for commit in commits if commit.id not in known and commit.id not in settled]
        found.new, faults = len(due), {}
        with local_pool(suite.objects, jobs) as pool:
            done = pool.each(functools.partial(_mine_one, suite, source, terms), due)
            for number, (commit, future) in enumerate(done, 1):
                try:
                    task = future.result().task
                    known[commit.id] = task.id
                    ledger.rejected.pop(commit.id, None)
                    ledger.mined = sorted({*ledger.mined, commit.id})
                    line = f"{task.title} ({len(task.fail_to_pass):,} to mend, {len(task.pass_to_pass):,} to keep)"
                except Unfit as unfit:
                    ledger.rejected[commit.id], line = Rejection(commit.subject, unfit.message, key), unfit.message
                except PatchlabError as error:
                    if error.code in ("environment", "disk_full", "invalid_settings"):
                        raise
                    faults[commit.id] = Rejection(commit.subject, line := f"It could not be tried: {error.message}", "")
                suite.save_ledger(ledger)
                progress(number, len(due), commit.id[:10], commit.id in known, line)
    found.tasks, found.faults = [known[one.id] for one in commits if one.id in known], len(faults)
    found.rejected = {one.id: faults.get(one.id) or ledger.rejected[one.id] for one in commits if one.id not in known}
    return found


def _known_tasks(suite: Suite, source: Source, commits: Sequence[Commit]) -> dict[str, str]:
    """By commit. A task that has been edited or damaged is the user's, and is not replaced."""
    ids = set(suite.ids())
    known = {one.id: name for one in commits if (name := history.task_id(source, one.id)) in ids}
    others = (bundle.task for bundle in suite.bundles(sorted(ids - {*known.values()}), {}, as_edited=True))
    return {task.commit: task.id for task in others if task.folder == source.mount.prefix} | known


def _mine_one(suite: Suite, source: Source, terms: Terms, workshop: Workshop, commit: Commit) -> Bundle:
    with workshop.desk() as desk:
        desk.store.borrow_from(source.host)
        return admit(suite, workshop, desk, history.draft(desk.store, source, commit, terms))


def admit(suite: Suite, workshop: Workshop, desk: Desk, draft: Bundle) -> Bundle:
    """Add a draft to the suite if it is valid, with the base's dependencies or else with its own."""
    try:
        bundle = validate(workshop, desk, draft)
    except Unfit:
        if not (other := history.with_own_dependencies(desk.store, draft)):
            raise
        bundle = validate(workshop, desk, other)
    suite.add(bundle, desk.store)
    consent.grant(consent.wishes_in(bundle.task.setup))
    return bundle
