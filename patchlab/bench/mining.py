"""Mining a repository's history for tasks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from patchlab import events
from patchlab.bench import consent, history, recipes
from patchlab.bench.environments import ScratchStore, TaskEnvironments
from patchlab.bench.history import Commit, TaskOptions
from patchlab.bench.pool import local_pool
from patchlab.bench.suite import Rejection, Suite
from patchlab.bench.task import Bundle, InvalidTask, digest
from patchlab.bench.validation import validate
from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.planning.project_files import read_project_files
from patchlab.settings.project import Requirements
from patchlab.tools.discovery import ToolCatalogue, discover
from patchlab.tools.trust import confirm
from patchlab.workspace.sources import Source, resolve_sources


@dataclass
class MiningResult:
    candidates: int
    new: int  # Candidates examined this time.
    tasks: list[str] = field(default_factory=list)
    rejected: dict[str, Rejection] = field(default_factory=dict)
    faults: int = 0  # Rejections caused by an error. They are retried next time.


def source_and_options(context: Context, repository: Path, options: TaskOptions) -> tuple[Source, TaskOptions]:
    """Add the current .patchlab.json's requirements and the project's recipe to the options, once they are trusted."""
    (source,) = resolve_sources(context, [(repository, ".")])
    files = read_project_files(context, [source.host.root, source.path])
    own = None if options.image else files.recipes.get(source.path)
    # The requests are those of `create`, so that one consent serves both. Manifests alone need none here.
    whole = {one.folder: one for one in files.trust_requests(context, discover(context, [source.host.root], "shell"))}
    for request in files.trust_requests(context, ToolCatalogue([], {})):
        is_used = not request.optional or (own and request.folder == source.path)
        if is_used and request.status != "trusted":
            own = own if confirm(replace(whole[request.folder], optional=request.optional)) else None
    project = files.projects[source.path]
    services = tuple(name for file in files.present for name in file.project.requirements.services)
    needed = Requirements(tuple(sorted(files.packages)), services, environment_variables=files.variables)
    return source, structs.replace(
        options,
        requirements=needed,
        ignore_detected=tuple(sorted(files.ignored)),
        recipe=recipes.capture(source, own, project.project.devcontainer if project else None) if own else None,
    )


def warn_if_inside(suite: Suite, source: Source) -> None:
    if suite.folder.is_relative_to(source.host.root):
        suite.context.warn(
            "tasks_inside_repository",
            f"{suite.folder} is inside the repository, where a tool that works on it can find the answers.",
        )


def mine(source: Source, out: Path, options: TaskOptions, most: int, jobs: int | None, *, retry: bool) -> MiningResult:
    context = source.host.context
    history.require_sha1(source.host)
    if not source.host.head():
        raise PatchlabError("no_history", f"{source.host.root} has no commits.", "Mine a repository that has some.")
    commits = history.commits_of(source.host, "HEAD", most)
    # suite.json stores this hash, so the text is part of its format.
    terms = {name: value for name, value in structs.asdict(options).items() if value or name != "recipe"}
    fields = ", ".join(f"{name}={value!r}" for name, value in terms.items())
    key = digest(f"({source.mount.prefix!r}, Terms({fields}))".encode(errors="replace"))[:16]
    with Suite.adding_to(context, out) as suite:
        warn_if_inside(suite, source)
        record, found = suite.record(), MiningResult(len(commits), 0)
        known = _known_tasks(suite, source, commits)
        for one in commits:
            if one.id in record.mined and one.id not in known:
                record.rejected[one.id] = Rejection(one.subject, "Its task was deleted. --retry makes it again.", key)
        suite.save_record(record)
        settled = {commit for commit, one in record.rejected.items() if one.terms == key and not retry}
        due = [commit for commit in commits if commit.id not in known and commit.id not in settled]
        found.new, faults = len(due), {}
        with local_pool(suite.context, suite.objects, jobs) as pool:
            done = pool.each(functools.partial(_mine_one, suite, source, options), due)
            for number, (commit, future) in enumerate(done, 1):
                try:
                    task = future.result().task
                    known[commit.id] = task.id
                    record.rejected.pop(commit.id, None)
                    record.mined = sorted({*record.mined, commit.id})
                    line = f"{task.title} ({len(task.fail_to_pass):,} to mend, {len(task.pass_to_pass):,} to keep)"
                except InvalidTask as invalid:
                    record.rejected[commit.id], line = Rejection(commit.subject, invalid.message, key), invalid.message
                except PatchlabError as error:
                    if error.code in ("environment", "disk_full", "invalid_settings"):
                        raise
                    faults[commit.id] = Rejection(commit.subject, line := f"It could not be tried: {error.message}", "")
                suite.save_record(record)
                suite.context.emit(events.TaskDone(number, len(due), commit.id[:10], commit.id in known, line))
    found.tasks, found.faults = [known[one.id] for one in commits if one.id in known], len(faults)
    found.rejected = {one.id: faults.get(one.id) or record.rejected[one.id] for one in commits if one.id not in known}
    return found


def _known_tasks(suite: Suite, source: Source, commits: Sequence[Commit]) -> dict[str, str]:
    """Task ids by commit. Edited or damaged tasks count, so that they are never overwritten."""
    ids = set(suite.ids())
    known = {one.id: name for one in commits if (name := history.task_id(source, one.id)) in ids}
    others = (bundle.task for bundle in suite.bundles(sorted(ids - {*known.values()}), {}, as_edited=True))
    return {task.commit: task.id for task in others if task.folder == source.mount.prefix} | known


def _mine_one(
    suite: Suite, source: Source, options: TaskOptions, environments: TaskEnvironments, commit: Commit
) -> Bundle:
    with environments.scratch() as scratch:
        scratch.store.borrow_from(source.host)
        return add_if_valid(suite, scratch, history.draft(scratch.store, source, commit, options))


def add_if_valid(suite: Suite, scratch: ScratchStore, draft: Bundle) -> Bundle:
    """Add a draft to the suite if it is valid, with the base's dependencies or else with its own."""
    try:
        bundle = validate(scratch, draft)
    except InvalidTask:
        if not (other := history.with_own_dependencies(scratch.store, draft)):
            raise
        bundle = validate(scratch, other)
    suite.add(bundle, scratch.store)
    consent.grant(suite.context, consent.describe_setup(bundle.task.setup))
    return bundle
