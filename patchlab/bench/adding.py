"""Adding an open issue as a task. It has to pass three gates: fetched, set up and reproduced."""

import codecs
import io
import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from msgspec import structs

from patchlab.bench import consent, history, trees
from patchlab.bench.environments import ScratchStore, TaskEnvironments
from patchlab.bench.history import TaskOptions
from patchlab.bench.mining import source_and_options, warn_if_inside
from patchlab.bench.prompts import INSTRUCTION
from patchlab.bench.reproduction import GateFailed, reproduce
from patchlab.bench.suite import AddedIssue, Gate, Suite
from patchlab.bench.task import PATCH_BYTES, Bundle, GateName, InvalidTask, IssueFacts, digest
from patchlab.context import Context
from patchlab.errors import PatchlabError, counted, name_some
from patchlab.evidence.redaction import redactor
from patchlab.forges.forge import without_credentials
from patchlab.forges.issues import Issue, is_file_reference, read_issue
from patchlab.planning.starting_point import find_start
from patchlab.records.lab import now
from patchlab.verify.file_roles import split
from patchlab.workspace import clones
from patchlab.workspace.git_urls import GitUrl
from patchlab.workspace.patches import format_hint
from patchlab.workspace.paths import below, matcher
from patchlab.workspace.sources import Source, resolve_sources
from patchlab.workspace.store import FOLDER, Entry, Store


@dataclass(frozen=True)
class IssueRequest:
    repository: Path | GitUrl
    issue: str  # A number, a URL or a file.
    base: str | None
    tests: bytes  # A patch, which may be empty.
    options: TaskOptions


def read_test_patch(path: Path) -> bytes:
    """Git would take new tests with altered line endings, and those might then fail whatever the code does."""
    if not path.exists() or path.is_dir():
        raise PatchlabError("missing_file", f"{path} is not a file.", "Give --tests a file that `git apply` takes.")
    with path.open("rb") as file:
        patch = file.read(PATCH_BYTES + 1).removeprefix(codecs.BOM_UTF8)
    if not patch.strip() or len(patch) > PATCH_BYTES:
        raise PatchlabError(
            "invalid_file",
            f"{path} is {'over 16 MiB' if patch.strip() else 'empty'}.",
            "Give --tests a patch that adds the tests. `git diff` shows a new file only after `git add -N`.",
        )
    if hint := format_hint(io.BytesIO(patch)):
        raise PatchlabError("invalid_file", f"{path} is not a patch as git writes them.", hint)
    return patch


def add_issue(context: Context, out: Path, request: IssueRequest) -> tuple[str, AddedIssue]:
    """The task's id, and its record. Bad input is an error, and records nothing."""
    place = request.repository
    folder = clones.clone_folder(context, place) if isinstance(place, GitUrl) else context.path(place).resolve()
    if not isinstance(place, GitUrl):
        history.require_sha1(resolve_sources(context, [(folder, ".")])[0].host)
    issue = read_issue(context, request.issue, None) if is_file_reference(request.issue) else None
    stem = _stem(folder, request.issue, issue)
    redact = redactor(context.environment.items())
    with Suite.adding_to(context, out) as suite:
        passed = dict[GateName, str]()
        try:
            source, issue, commit = _fetch(context, request, folder, issue)
            passed["fetched"] = f"{place.address if isinstance(place, GitUrl) else source.path} at {commit:.12}"
            warn_if_inside(suite, source)
            _, options = source_and_options(context, folder, request.options)
            name = f"{stem}-{digest(ascii((commit, issue, request.tests, options)).encode())[:6]}"
            if name in suite.ids() and (known := suite.record().issues.get(name)):
                context.info("task_present", f"{name} is here already.")
                return name, known
            with TaskEnvironments(context, suite.objects).scratch() as scratch:
                bundle = _set_up(scratch, name, source, commit, issue, request.tests, options)
                passed["set_up"] = "; ".join(one.text for one in bundle.task.commands)
                bundle, output = reproduce(scratch, bundle)
                _warn_of_frozen_code(scratch.store, bundle)
                suite.add(bundle, scratch.store)
        except GateFailed as failure:
            name, passed = stem, {gate: text for gate, text in passed.items() if gate != failure.gate}
            last = Gate(failure.gate, False, redact(failure.message))
        else:
            consent.grant(context, consent.describe_setup(bundle.task.setup))
            failing, kept = bundle.task.fail_to_pass, len(bundle.task.pass_to_pass)
            detail = f"To mend: {name_some(failing, 5)}. To keep: {counted(kept, 'test')}."
            end = " ".join(redact(output).split())[-200:]
            last = Gate("reproduced", True, f"{detail} The failure ends: {end}" if end else detail)
        gates = [*(Gate(gate, True, passed[gate]) for gate in get_args(GateName) if gate in passed), last]
        reference = issue.url if issue and issue.url else without_credentials(request.issue)
        added = AddedIssue(issue.title[:200] if issue else "", reference, gates)
        return _record(suite, stem, name, added), added


def _stem(folder: Path, reference: str, from_file: Issue | None) -> str:
    """What every try at one issue has in its id."""
    number = re.search(r"(\d+)/?(?:[?#].*)?$", reference.removeprefix("#"))
    words = from_file.title if from_file else f"issue {number[1] if number else ''}"
    return f"{history.slug(folder.name) or 'task'}-{history.slug(words) or digest(ascii(words).encode())[:6]}"[:100]


def _fetch(context: Context, request: IssueRequest, folder: Path, issue: Issue | None) -> tuple[Source, Issue, str]:
    cloned = isinstance(request.repository, GitUrl)
    try:
        if isinstance(request.repository, GitUrl):
            history.require_sha1(clones.update_clone(context, request.repository))
        (source,) = resolve_sources(context, [(folder, ".")])
        issue = issue or read_issue(context, request.issue, source.host)
    except PatchlabError as error:
        if error.code in ("disk_full", "no_git"):
            raise
        raise GateFailed("fetched", f"{error.message} {error.hint}") from error
    if not (start := find_start(source.host, request.base or "HEAD", cloned=cloned)):
        raise GateFailed("fetched", f"There is no branch, tag or commit '{request.base or 'HEAD'}' in {folder}.")
    if not (cloned or request.base) and source.host.git.text("--no-optional-locks", "status", "--porcelain"):
        context.warn("uncommitted_left_out", "The task starts from HEAD, without your uncommitted changes.")
    return source, issue, start.commit


def _set_up(
    scratch: ScratchStore, name: str, source: Source, commit: str, issue: Issue, tests: bytes, options: TaskOptions
) -> Bundle:
    store, within = scratch.store, source.mount.prefix
    store.borrow_from(source.host)
    prompt = "\n\n".join(filter(None, (f"# {issue.title}", issue.body, INSTRUCTION))) + "\n"
    try:
        base = history.workspace_at(store, source, commit)
        hidden = _with_test_patch(store, base, tests, within)
        task = structs.replace(
            history.new_task(store, name, base, hidden, options),
            title=issue.title[:200],
            repository=str(source.host.root),
            folder=within,
            base_commit=commit,
            date=now(),
            issue=IssueFacts(issue.url),
        )
        history.require_commands(task)
        bundle = trees.bundle_of(store, history.with_earliest_setup(store, source, task), prompt, hidden, base)
        bundle = history.with_own_dependencies(store, bundle) or bundle
        scratch.environments.prepare(scratch, bundle.task)
    except PatchlabError as error:
        if not isinstance(error, InvalidTask) and error.code != "environment":
            raise
        raise GateFailed("set_up", error.message) from error
    return bundle


def _with_test_patch(store: Store, base: str, tests: bytes, within: str) -> str:
    """A new file outside the task's folder applies without complaint, and would then be dropped."""
    whole = store.edit(store.empty_tree, {within: Entry(FOLDER, base)}) if within else base
    advice = f" Its paths must begin with {within}/, as `git diff` writes them without --relative." if within else ""
    try:
        patched = trees.apply(store, whole, tests, "The test patch")
    except InvalidTask as error:
        raise InvalidTask(error.message + advice) from error
    if outside := [path for path in store.changed_paths(whole, patched) if below(path, within) is None]:
        raise InvalidTask(f"The test patch has files outside the task's folder: {name_some(outside)}.{advice}")
    return store.subtree(patched, within)


def _warn_of_frozen_code(store: Store, bundle: Bundle) -> None:
    """Grading restores the test patch's files and the scripts that the commands run, which would undo a fix there."""
    task, hidden = bundle.task, trees.with_hidden_tests(store, bundle)
    patched = {change.path for change in store.changes(task.base, hidden)} - history.locks_of(store, hidden, task.setup)
    scripts, _ = trees.command_files(store, task, hidden)
    for paths, cause, remedy in (
        (patched, "the test patch changes them", "Leave them out of it if the fix belongs there."),
        (scripts if task.by_exit_code else (), "they are part of the command", "Pass --code if the fix belongs there."),
    ):
        without = store.edit(task.base, dict.fromkeys(store.lookup(task.base, paths)))
        roles = split(store, task.base, without, (), ()).roles
        is_free = matcher(task.code if paths is scripts else ())
        if code := [path for path, role in roles.items() if role == "code" and not is_free(path)]:
            message = f"An agent's changes to these files are set aside, since {cause}: {name_some(code)}. {remedy}"
            store.context.warn("code_set_aside", message)


def _record(suite: Suite, stem: str, name: str, added: AddedIssue) -> str:
    """A new try takes the place of an earlier one that failed. A task is never replaced. Returns the record's id."""
    record = suite.record()
    alike = {key: one for key, one in record.issues.items() if stem in (key, key.rpartition("-")[0])}
    same = [key for key, one in alike.items() if _is_same(one, added)]
    if others := ({*same} & {*suite.ids()}) - {name}:
        suite.context.warn("issue_added_before", f"This issue already has a task: {name_some(others)}")
    for key in (key for key in same if not alike[key].gates[-1].passed):
        del record.issues[key]
    if not added.gates[-1].passed:
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        name = next(one for one in names if one not in record.issues)
    record.issues[name] = added
    suite.save_record(record)
    return name


def _is_same(one: AddedIssue, other: AddedIssue) -> bool:
    """Of two with one stem. A form gives all its issues one first line, and two projects may share a number."""
    if is_file_reference(one.issue) or is_file_reference(other.issue):
        return (one.title, Path(one.issue).name) == (other.title, Path(other.issue).name)
    return one.issue == other.issue or not (one.title and other.title)  # Without a title, it was never fetched.
