"""What `create` would do, found out without making a lab or running anything of the project's."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchlab import events
from patchlab.api.keywords import Keywords
from patchlab.api.requests import parse_lab_name, session_request, sources_of_new_lab, starting_point, with_start
from patchlab.context import Context
from patchlab.errors import ConsentRequired, HostsUnknown, PatchlabError, UsageError
from patchlab.labs.withheld import report_withheld
from patchlab.planning.plan import find_sources, make_plan
from patchlab.planning.project_files import ProjectFiles, read_project_files
from patchlab.planning.project_setup import detect_needs
from patchlab.planning.recipe_choice import choose_recipe, describe_recipe
from patchlab.planning.request import SessionRequest, with_defaults
from patchlab.records.lab import Options
from patchlab.sandbox.login import login_volume
from patchlab.tools.credentials import missing_credentials
from patchlab.workspace.branch_snapshot import snapshot_of_branch
from patchlab.workspace.host import find_host
from patchlab.workspace.snapshot import Snapshot, workspace_path
from patchlab.workspace.sources import Source
from patchlab.workspace.store import Store
from patchlab.workspace.workspace_input import hosts_tree, snapshot_sources


@dataclass
class Preflight:
    """What could be found out in spite of the blockers and the question."""

    sources: list[str] = field(default_factory=list)
    files: int | None = None  # How many go in.
    network: str | None = None
    detected: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)  # The commands that `verify` would run.
    withheld: list[str] = field(default_factory=list)  # Workspace paths. Of some, only the uncommitted changes.
    warnings: list[str] = field(default_factory=list)
    question: ConsentRequired | HostsUnknown | None = None  # The first that `create` would raise.
    blockers: list[PatchlabError] = field(default_factory=list)


def preflight(context: Context, given: Keywords) -> Preflight:
    found = Preflight()

    def note(event: events.Event) -> None:
        if isinstance(event, events.Warning) and event.message not in found.warnings:
            found.warnings.append(event.message)

    with replace(context, emit=note) as context, _noting_blockers(found):
        name = given.one("name", parse_lab_name)
        request = session_request(context, given, sources_of_new_lab(context, given), name)
        request = with_start(context, request, starting_point(context, given), given.one("issue", str))
        sources, _ = find_sources(context, request)
        found.sources = [str(one.path) for one in sources]
        options = Options(**with_defaults(context, request, sources).options)
        roots = [one.host.root for one in sources]
        files = read_project_files(context, [*roots, *(one.path for one in sources)], request.projects, roots)
        with _noting_blockers(found):
            context.engine.machine  # noqa: B018  It fails if Podman does not answer.
        with _noting_blockers(found):
            plan = make_plan(context, request)
            options, files, found.network = plan.options, plan.project_files, plan.options.network
            logged_in = bool(login_volume(context, plan.tool.manifest))
            found.warnings += missing_credentials(context, plan.tool, logged_in=logged_in, given=options.variables)
        _survey(context, request, sources, options, files, found)
    return found


@contextmanager
def _noting_blockers(found: Preflight) -> Iterator[None]:
    try:
        yield
    except PatchlabError as error:
        if isinstance(error, HostsUnknown) or (isinstance(error, ConsentRequired) and not error.strict):
            found.question = error
        elif all(error.message != one.message for one in found.blockers):
            found.blockers.append(error)


def _survey(
    context: Context,
    request: SessionRequest,
    sources: Sequence[Source],
    options: Options,
    files: ProjectFiles,
    found: Preflight,
) -> None:
    with tempfile.TemporaryDirectory(dir=context.state_subfolder("cache"), prefix="survey-") as folder:
        store = Store(context, Path(folder)).create()
        snapshots = [_at_start(store, one, request) for one in snapshot_sources(store, sources, options)]
        report_withheld(context, snapshots)
        needs = detect_needs(store, hosts_tree(store, snapshots), [one.mount.at for one in sources], files)
    found.files, found.detected = sum(one.files for one in snapshots), [*needs.describe()]
    found.withheld = sorted(
        workspace_path(path, one.mounts) for one in snapshots for path in one.secrets - one.admitted | one.as_committed
    )
    found.tests = [command for command, _ in needs.tests]
    if not options.image and (chosen := choose_recipe(context, sources, files, ())):
        found.detected += describe_recipe(chosen[0])


def _at_start(store: Store, present: Snapshot, request: SessionRequest) -> Snapshot:
    if not (start := request.starts.get(present.host.root)):
        return present
    return snapshot_of_branch(store, present, start.commit, store.tree_of(start.commit), present.options, {})


def keywords_for(context: Context, places: Sequence[str]) -> dict[str, list[str]]:
    """`source`, `mount` and `scope` for folders, URLs and files. A file brings its repository, and is the scope."""
    scopes: dict[str, list[str]] = {}
    for place in dict.fromkeys(places):
        if (path := context.path(place)).is_file():
            if not (host := find_host(context, (path := path.resolve()).parent)):
                raise UsageError(f"{path} is not in a git repository.", "Run `git init` in its folder first.")
            scopes.setdefault(str(host.root), []).append(_as_glob(str(path.relative_to(host.root))))
        else:
            scopes.setdefault(str(path.resolve()) if path.is_dir() else place, [])
    if len(scopes) < 2:
        return {"source": [*scopes], "scope": [f"/{glob}" for globs in scopes.values() for glob in globs]}
    mounts, used = [], Counter[str]()
    for name in (Path(source).name.removesuffix(".git") for source in scopes):
        used[name] += 1
        mounts.append(name if used[name] == 1 else f"{name}-{used[name]}")
    pairs = zip(mounts, scopes.values(), strict=True)
    scope = [f"/{_as_glob(mount)}/{glob}" for mount, globs in pairs for glob in globs or [""]]
    return {"source": [*scopes], "mount": mounts, "scope": scope if any(scopes.values()) else []}


def _as_glob(path: str) -> str:
    return re.sub(r"[\\*?\[\]]| $", r"\\\g<0>", path)
