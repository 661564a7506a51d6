"""From a repository's commits to drafts of tasks. Nothing is run here."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct, field, structs

from patchlab.bench import recipes, trees
from patchlab.bench.prompts import write_prompt
from patchlab.bench.task import Bundle, InvalidTask, Recipe, Setup, Task
from patchlab.detection.needs import detect
from patchlab.errors import PatchlabError
from patchlab.evidence.report import Command
from patchlab.planning.services import add_task_services
from patchlab.settings.project import Requirements
from patchlab.workspace.ancestry import repository_of
from patchlab.workspace.host import Host, find_host
from patchlab.workspace.paths import join, matcher
from patchlab.workspace.secrets import stored_secrets
from patchlab.workspace.sources import Source
from patchlab.workspace.store import FOLDER, SUBMODULE, Entry, Store

_PULL_REQUEST = re.compile(r"^Merge pull request #\d+|\(#\d+\)$")
_PROSE = "/*.md /*.rst /docs/ /doc/ /.github/ /LICENSE* /AUTHORS* /CHANGE* /HISTORY* /NEWS*"
_MAX_MESSAGES = 20


class TaskOptions(Struct, frozen=True):
    tests: tuple[str, ...] = ()  # If empty, they are detected.
    code: tuple[str, ...] = ()
    timeout: float = 600
    image: str | None = None
    install: bool = True
    requirements: Requirements = field(default_factory=Requirements)
    ignore_detected: tuple[str, ...] = ()
    recipe: Recipe | None = None


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]
    date: str
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


def commits_of(host: Host, revisions: str, limit: int = -1) -> list[Commit]:
    """Along first parents, newest first."""
    shallow = host.common_folder / "shallow"
    boundary = shallow.read_text().split() if shallow.exists() else []  # A shallow clone lacks their parents.
    with repository_of(host) as repository:
        return [
            Commit(
                one.hexsha,
                [] if one.hexsha in boundary else [p.hexsha for p in one.parents],
                one.committed_datetime.isoformat(),
                str(one.message).strip(),
            )
            for one in repository.iter_commits(revisions, first_parent=True, max_count=limit)
        ]


def task_id(source: Source, commit: str) -> str:
    return f"{slug(source.path.name) or 'task'}-{commit[:10]}"


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:60]


def draft(store: Store, source: Source, commit: Commit, options: TaskOptions) -> Bundle:
    if not commit.parents:
        raise InvalidTask("It has no parent here, so there is no base to start from.")
    merged = commits_of(source.host, f"{commit.parents[0]}..{commit.parents[1]}") if commit.parents[1:] else []
    if len(requests := [one for one in merged if _PULL_REQUEST.search(one.subject)]) > 1:
        raise InvalidTask(f"It merges {len(requests)} pull requests, so it is not one change.")
    base, target = (workspace_at(store, source, one) for one in (commit.parents[0], commit.id))
    if base == target:
        raise InvalidTask("It changes no file of the source.")
    task = new_task(store, task_id(source, commit.id), base, target, options)
    task = structs.replace(
        task, repository=str(source.host.root), folder=source.mount.prefix, base_commit=commit.parents[0]
    )
    parts, is_prose = trees.split_changes(store, task, base, target), matcher(_PROSE.split())
    roles = {role for path, role in parts.roles.items() if not is_prose(path)}
    if not roles & {"test", "both"}:
        raise InvalidTask("It changes no test.")
    if not roles & {"code", "both"}:
        raise InvalidTask("It changes tests, but no code.")
    require_commands(task)
    messages = [one.message for one in merged[:_MAX_MESSAGES] if len(one.parents) == 1]
    title, prompt = write_prompt(store, commit.message, messages[::-1], base, parts.claimed, parts.judged)
    task = structs.replace(with_earliest_setup(store, source, task), title=title, commit=commit.id, date=commit.date)
    return trees.bundle_of(store, task, prompt, parts.claimed, parts.judged)


def new_task(store: Store, name: str, base: str, tested: str, options: TaskOptions) -> Task:
    """Test commands are detected in `tested`, since the hidden tests may be the project's first."""
    given = [(text, "") for text in options.tests]
    return Task(
        id=name,
        base=base,
        setup=Setup(
            tree=base,
            image=options.image,
            install=options.install,
            requirements=options.requirements,
            ignore_detected=options.ignore_detected,
            recipe=options.recipe,
        ),
        commands=[Command(*one) for one in given or detect(store, tested, [""], options.ignore_detected).tests],
        code=options.code,
        timeout=options.timeout,
    )


def require_commands(task: Task) -> None:
    if not task.commands:
        raise InvalidTask("No test command was detected; --test gives one.")


def workspace_at(store: Store, source: Source, commit: str) -> str:
    """The source's files at a commit, with those of its submodules and without its secrets."""
    return _with_submodules(
        store, source.path, store.subtree(store.git.text("rev-parse", f"{commit}^{{tree}}"), source.mount.prefix)
    )


def _with_submodules(store: Store, folder: Path, tree: str) -> str:
    entries = {change.path: change.new for change in store.changes(store.empty_tree, tree) if change.new}
    files = {path: entry.oid for path, entry in entries.items() if entry.mode != SUBMODULE}
    edits: dict[str, Entry | None] = dict.fromkeys(stored_secrets(store, files))
    for path in entries.keys() - files.keys():
        if (folder / path / ".git").exists() and (host := find_host(store.context, folder / path)):
            store.borrow_from(host)
        inner = store.git.attempt("rev-parse", "--verify", "--quiet", f"{entries[path].oid}^{{tree}}")
        whole = _with_submodules(store, folder / path, inner) if inner else store.empty_tree
        edits[path] = Entry(FOLDER, whole) if whole != store.empty_tree else None
    return store.edit(tree, edits)


def with_earliest_setup(store: Store, source: Source, task: Task) -> Task:
    """Install from the last commit that changed the dependencies, so that tasks share an image."""
    wanted, locks = _environment_key(store, task.base, task.setup)
    paths = [f":(literal){join(source.mount.prefix, path)}" for path in locks if not path.startswith(("/", ".."))]
    flags = ["--first-parent", "--max-count=1", task.base_commit]
    if not (paths and (commit := source.host.git.attempt("rev-list", *flags, "--", *paths))):
        return task
    tree = workspace_at(store, source, commit)
    same = _environment_key(store, tree, task.setup)[0] == wanted
    return structs.replace(task, setup=structs.replace(task.setup, tree=tree)) if same else task


def with_own_dependencies(store: Store, bundle: Bundle) -> Bundle | None:
    """A variant of the task that installs the fix's dependencies, if the fix changes any."""
    task = bundle.task
    hidden, oracle = trees.with_hidden_tests(store, bundle), trees.with_oracle(store, bundle)
    locks = locks_of(store, hidden, task.setup) | locks_of(store, oracle, task.setup)
    edits = {
        change.path: change.new
        for tree in (hidden, oracle)
        for change in store.changes(task.base, tree)
        if change.path in locks or change.path.rpartition("/")[0] in locks
    }
    setup = structs.replace(task.setup, tree=store.edit(task.base, edits))
    return replace(bundle, task=structs.replace(task, setup=setup)) if edits and setup.install else None


def locks_of(store: Store, tree: str, setup: Setup) -> set[str]:
    return set(_environment_key(store, tree, setup)[1])


def _environment_key(store: Store, tree: str, setup: Setup) -> tuple[object, list[str]]:
    """Everything that determines a tree's environment, and the paths of its lock files."""
    needs = detect(store, tree, [""], setup.ignore_detected)
    add_task_services(needs, store, tree, setup.ignore_detected)
    locks = [join(one.folder.at, name) for one in needs.projects for name in (*one.finding.locks, ".gitignore")]
    locks += recipes.named_files(store, tree, setup.recipe) if setup.recipe else []
    found = store.lookup(tree, [path for path in locks if not path.startswith(("/", ".."))])
    return ([(one.folder.at, one.finding) for one in needs.projects], needs.services, found), locks


def require_sha1(host: Host) -> None:
    """Task folders and the formats that they are exchanged in name objects by SHA-1."""
    if host.hashing != "sha1":
        raise PatchlabError(
            "unsupported_repository",
            f"{host.root} names its objects with {host.hashing}, which benchmark tasks cannot hold.",
            "Use a SHA-1 repository.",
        )
