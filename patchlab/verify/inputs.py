"""Setting up a verification: of a lab, of a patch file, of a branch, or of an earlier one again."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from msgspec import structs

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.evidence import report_store
from patchlab.evidence.report import RepositoryTrees
from patchlab.labs.apply.require_verified import repository_trees
from patchlab.labs.base_branch import conversion_host, project_files
from patchlab.labs.extract import extract
from patchlab.labs.lab import Lab
from patchlab.labs.refresh import snapshots_of
from patchlab.planning.plan import Plan, make_plan
from patchlab.planning.pull_requests import PullRequest
from patchlab.planning.request import GivenOptions, SessionRequest
from patchlab.planning.variables import given_variables
from patchlab.records import runs
from patchlab.records.storage import read_record
from patchlab.tools.trust import confirm
from patchlab.verify.branch_patch import patch_of, snapshots_at, task_of
from patchlab.verify.branches import with_base_settings
from patchlab.verify.inheritance import key_names, without_keys
from patchlab.verify.options import FORMAT, Branch, Patch, Replay, VerifyOptions
from patchlab.workspace.conversion import to_working
from patchlab.workspace.host import open_host
from patchlab.workspace.layout import compose, graft
from patchlab.workspace.patches import patched_tree
from patchlab.workspace.paths import below, collides_with, join
from patchlab.workspace.snapshot import Snapshot
from patchlab.workspace.store import SUBMODULE, Store, as_edits
from patchlab.workspace.workspace_input import WorkspaceInput, hosts_tree, rules_of, snapshot_sources


@dataclass(frozen=True)
class VerifyInput:
    id: str
    options: VerifyOptions
    patch: Patch
    store: Store
    plan: Plan
    snapshots: list[Snapshot]  # Of the hosts as they are now, for their ignore rules.
    variables: dict[str, str]
    lab: Lab | None = None
    keys: dict[str, str] = field(default_factory=dict)  # The tool's real keys. `variables` has placeholders.

    @property
    def context(self) -> Context:
        return self.store.context

    @property
    def folder(self) -> Path:
        return report_store.folder_of(self.context, self.id)

    def workspace(self, tree: str) -> WorkspaceInput:
        return WorkspaceInput(tree, self.snapshots, rules_of(self.plan.sources, self.snapshots))


def of_lab(
    context: Context, evidence_id: str, lab: Lab, options: VerifyOptions, request: SessionRequest
) -> VerifyInput:
    store = _new_store(context, evidence_id)
    with lab.editing():
        if lab.sandbox and lab.sandbox.state != "closed":
            extract(lab)
        store.adopt(lab.store)
    if lab.record.applied and all(one.base == one.result for one in lab.repositories):
        raise PatchlabError(
            "nothing_to_verify",
            f"Lab {lab.id}'s work has all been applied.",
            f"`patchlab apply {lab.id} --undo` takes it back, and `patchlab evidence` lists the earlier reports.",
        )
    plan, snapshots = _plan(store, request, lab)
    originals = []
    for one in (one for one in lab.repositories if one.mounts):
        with conversion_host(store, one) as host:
            undone = to_working(store, host, as_edits(store.changes(one.result, one.base)), [])
        originals.append(structs.replace(one, raw=store.edit(one.raw, undone)))
    task = options.task or "\n\n".join(dict.fromkeys(one.prompt for one in lab.sessions if one.prompt))
    title = f"Lab {lab.name or lab.id} of {', '.join(Path(one.root).name for one in lab.top_level)}"
    patch = Patch(title, compose(store, originals), compose(store, lab.repositories), repository_trees(lab), lab.id)
    if newer := _changed_since_merge(store, lab, snapshots):
        note = f"The lab lacks your later changes to these files, so they are not tested with it: {name_some(newer)}."
        patch = structs.replace(patch, notes=[f"{note} `patchlab resume {lab.id} --verify` merges them first."])
    run = runs.find(context, lab.id)
    options = structs.replace(options, task=task, tests=options.tests or (run.tests if run else ()))
    given, tools = given_variables(plan, lab.sandbox), {lab.options.tool, *(one.tool for one in lab.sessions)}
    tools |= run.tools if run else set()
    inherited = given.keys() - request.variables.keys()
    own = plan.tool.manifest  # It may be on the lab's branch alone.
    names = {*own.authentication.variable_names, *(key.variable for key in own.keys)}
    keys = {name: given[name] for name in inherited and inherited & (names | key_names(lab, tools))}
    return VerifyInput(evidence_id, options, patch, store, plan, snapshots, without_keys(given, keys), lab, keys)


def _changed_since_merge(store: Store, lab: Lab, snapshots: list[Snapshot]) -> list[str]:
    hosts = {str(one.host.root): one for one in snapshots}
    return [
        join(mount.at, below(change.path, mount.prefix) or "")
        for one in lab.repositories
        if (now := hosts.get(one.root))
        for mount in one.mounts
        for change in store.changes(one.base, now.tree, [mount.prefix])
        if change.path not in now.as_committed
    ]


def of_patch_file(
    context: Context, evidence_id: str, file: Path, options: VerifyOptions, request: SessionRequest
) -> VerifyInput:
    store = _new_store(context, evidence_id)
    plan, snapshots = _plan(store, request, None)
    top, *submodules = snapshots
    result = patched_tree(store, top.tree, top.host.root, file)
    changes, hidden = store.changes(top.tree, result), collides_with(top.hidden)
    seen = [c for c in changes if below(c.path, top.mounts[0].prefix) and not hidden(c.path)]
    seen = [change for change in seen if not (change.new and change.new.mode == SUBMODULE)]
    raw = store.edit(top.raw, to_working(store, top.host, as_edits(seen), []))
    patch = Patch(
        f"{file.name} on {top.host.root.name}",
        hosts_tree(store, snapshots),
        graft(store, [(raw, top.mounts[0]), *((one.raw, one.mounts[0]) for one in submodules)]),
        [RepositoryTrees(str(top.host.root), top.tree, result)],
        unseen=sorted({change.path for change in changes} - {change.path for change in seen}),
    )
    return VerifyInput(evidence_id, options, patch, store, plan, snapshots, given_variables(plan))


def of_branch(
    context: Context, evidence_id: str, branch: Branch, options: VerifyOptions, request: SessionRequest
) -> VerifyInput:
    store = _new_store(context, evidence_id)
    plan, present = _plan(store, request, None)
    _confirm_install(plan, branch, options)
    patch, snapshots = patch_of(store, plan, branch, present)
    options = structs.replace(options, task=options.task or task_of(present[0], branch))
    return VerifyInput(evidence_id, options, patch, store, plan, snapshots, given_variables(plan))


def _confirm_install(plan: Plan, branch: Branch, options: VerifyOptions) -> None:
    """Only with --patched-dependencies does a pull request's code run with the network."""
    if plan.options.pull_request and plan.options.install and options.patched_dependencies:
        stranger = PullRequest(plan.options.pull_request, plan.sources[0].host.root, branch.commit)
        if request := stranger.install_request(plan.context, plan.sources, plan.project_files):
            confirm(request)


def of_replay(
    context: Context, evidence_id: str, earlier: str, accept: tuple[str, ...], request: SessionRequest
) -> VerifyInput:
    """`request` gives the values of variables, which no record holds. `accept` adds to what was accepted then."""
    folder = report_store.folder_of(context, earlier)
    if not (folder / "replay.json").exists():
        raise PatchlabError("no_replay", f"Report {earlier} ran nothing that could be replayed.", "Verify afresh.")
    replay, store = read_record(folder / "replay.json", Replay, FORMAT), _new_store(context, evidence_id)
    store.adopt(Store(context, folder / "store"))
    stored = {name: value for name, value in structs.asdict(replay.options).items() if name != "project"}
    sources = [(Path(root, mount.prefix), mount.at or ".") for root, mount in replay.sources]
    if gone := [str(path) for path, _ in sources if not path.is_dir()]:
        raise PatchlabError(
            "no_replay",
            f"Report {earlier} was made from {name_some(gone)}, which is no longer there.",
            "Verify afresh where the repository is now.",
        )
    request = replace(request, sources=sources, options=cast("GivenOptions", stored), limits=replay.limits)
    if branch := replay.patch.branch:
        store.borrow_from(open_host(context, replay.sources[0][0]))
        _require_objects(store, earlier, f"{branch.base_commit}^{{tree}}", f"{branch.merge_base}^{{tree}}")
        request = with_base_settings(context, request, branch)
    plan, snapshots = _plan(store, request, None)
    _require_objects(store, earlier, replay.patch.before, replay.patch.after)
    if branch:
        _confirm_install(plan, branch, replay.terms)
        snapshots = snapshots_at(store, snapshots[0], branch.merge_base)
    plan = replace(plan, installed_packages=replay.installed_packages)
    options = structs.replace(replay.terms, accept=tuple(dict.fromkeys(replay.terms.accept + accept)))
    return VerifyInput(evidence_id, options, replay.patch, store, plan, snapshots, given_variables(plan))


def _require_objects(store: Store, report: str, *trees: str) -> None:
    if store.git.attempt("rev-list", "--quiet", "--objects", *trees) is None:
        raise PatchlabError(
            "no_replay",
            f"The repository no longer has the files that report {report} was made from.",
            "Fetch the commit that it was at, or verify afresh.",
        )


def _new_store(context: Context, evidence_id: str) -> Store:
    return Store(context, report_store.folder_of(context, evidence_id) / "store").create()


def _plan(store: Store, request: SessionRequest, lab: Lab | None) -> tuple[Plan, list[Snapshot]]:
    """The tests get none of the tool's ports, socket or hosts, and only the network that is asked for now."""
    closed: GivenOptions = {"network": "none", **request.options}
    closed |= {"ports": (), "host_ports": (), "socket": False}
    if lab and not request.projects:
        request = replace(request, projects=project_files(store, lab))
    request = replace(request, options=closed, mode="idle")
    plan = make_plan(store.context, request, lab.record if lab else None).with_read_only_binds()
    if lab:
        return plan, snapshots_of(store, lab, plan.sources, plan.options)
    return plan, snapshot_sources(store, plan.sources, plan.options)
