"""Setting up a verification: of a lab, of a patch file, or of an earlier one again."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from patchlab.errors import PatchlabError, name_some
from patchlab.evidence import shelf
from patchlab.evidence.report import Subject
from patchlab.labs.base_branch import converting, project_files
from patchlab.labs.extract import extract
from patchlab.labs.launch import given_variables
from patchlab.labs.plan import Confirm, Order, Plan, make_plan
from patchlab.labs.proof import subjects_of
from patchlab.labs.refresh import Refresh, hosts_tree, rules_of, snapshots_of, store_of
from patchlab.records import catalogue, runs
from patchlab.records.lab import Lab
from patchlab.records.storage import read_record
from patchlab.verify.inheritance import key_names, without_keys
from patchlab.verify.terms import FORMAT, Patch, Replay, Terms
from patchlab.workspace.conversion import to_working
from patchlab.workspace.layout import compose, graft
from patchlab.workspace.patches import patched_tree
from patchlab.workspace.paths import below, collides_with
from patchlab.workspace.snapshot import Snapshot
from patchlab.workspace.store import SUBMODULE, Store, as_edits


@dataclass(frozen=True)
class Case:
    id: str
    terms: Terms
    patch: Patch
    store: Store
    plan: Plan
    snapshots: list[Snapshot]  # Of the hosts as they are now, for their ignore rules.
    variables: dict[str, str]
    lab: Lab | None = None
    keys: dict[str, str] = field(default_factory=dict)  # The lab's tool's, for which `variables` has placeholders.

    def at(self, tree: str) -> Refresh:
        return Refresh([], self.snapshots, tree, rules_of(self.plan.sources, self.snapshots), {})


def of_lab(evidence_id: str, lab_id: str, terms: Terms, order: Order, confirm: Confirm) -> Case:
    store = _new_store(evidence_id)
    with catalogue.editing(lab_id) as lab:
        if lab.sandbox and lab.sandbox.state != "closed":
            extract(lab)
        store.adopt(store_of(lab))
    if lab.applied and all(one.base == one.result for one in lab.repositories):
        raise PatchlabError(
            "nothing_to_verify",
            f"Lab {lab.id}'s work has all been applied.",
            f"`patchlab apply {lab.id} --undo` takes it back, and `patchlab evidence` lists the earlier reports.",
        )
    plan, snapshots = _look(store, order, confirm, lab)
    originals = []
    for one in (one for one in lab.repositories if one.mounts):
        with converting(store, one) as host:
            undone = to_working(store, host, as_edits(store.changes(one.result, one.base)), [])
        originals.append(structs.replace(one, raw=store.edit(one.raw, undone)))
    task = terms.task or "\n\n".join(dict.fromkeys(one.prompt for one in lab.sessions if one.prompt))
    title = f"Lab {lab.name or lab.id} of {', '.join(Path(one.root).name for one in lab.tops)}"
    patch = Patch(title, compose(store, originals), compose(store, lab.repositories), subjects_of(lab), lab.id)
    run = runs.find(lab.id)
    terms = structs.replace(terms, task=task, tests=terms.tests or (run.tests if run else ()))
    given, tools = given_variables(lab, plan), {lab.options.tool, *(one.tool for one in lab.sessions)}
    tools |= {part.tool for part in run.parts.values()} if run else set()
    inherited = given.keys() - order.variables.keys()
    keys = {name: given[name] for name in inherited and inherited & key_names(lab, tools)}
    return Case(evidence_id, terms, patch, store, plan, snapshots, without_keys(given, keys), lab, keys)


def of_patch_file(evidence_id: str, file: Path, terms: Terms, order: Order, confirm: Confirm) -> Case:
    store = _new_store(evidence_id)
    plan, snapshots = _look(store, order, confirm, None)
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
        [Subject(str(top.host.root), top.tree, result)],
        unseen=sorted({change.path for change in changes} - {change.path for change in seen}),
    )
    return Case(evidence_id, terms, patch, store, plan, snapshots, given_variables(None, plan))


def of_replay(evidence_id: str, earlier: str, accept: tuple[str, ...], order: Order, confirm: Confirm) -> Case:
    """`order` gives the values of variables, which no record holds. `accept` adds to what was accepted then."""
    folder = shelf.folder_of(earlier)
    if not (folder / "replay.json").exists():
        raise PatchlabError("no_replay", f"Report {earlier} ran nothing that could be replayed.", "Verify afresh.")
    replay, store = read_record(folder / "replay.json", Replay, FORMAT), _new_store(evidence_id)
    store.adopt(Store(folder / "store"))
    options = structs.asdict(replay.options)
    del options["project"]
    sources = [(Path(root, mount.prefix), mount.at or ".") for root, mount in replay.sources]
    if gone := [str(path) for path, _ in sources if not path.is_dir()]:
        raise PatchlabError(
            "no_replay",
            f"Report {earlier} was made from {name_some(gone)}, which is no longer there.",
            "Verify afresh where the repository is now.",
        )
    plan, snapshots = _look(
        store, replace(order, sources=sources, options=options, limits=replay.limits), confirm, None
    )
    if store.git.attempt("rev-list", "--quiet", "--objects", replay.patch.before, replay.patch.after) is None:
        raise PatchlabError(
            "no_replay",
            f"The repository no longer has the files that report {earlier} was made from.",
            "Fetch the commit that it was at, or verify afresh.",
        )
    terms = structs.replace(replay.terms, accept=tuple(dict.fromkeys(replay.terms.accept + accept)))
    return Case(evidence_id, terms, replay.patch, store, plan, snapshots, given_variables(None, plan))


def _new_store(evidence_id: str) -> Store:
    store = Store(shelf.folder_of(evidence_id) / "store")
    store.create()
    return store


def _look(store: Store, order: Order, confirm: Confirm, lab: Lab | None) -> tuple[Plan, list[Snapshot]]:
    """Whatever ways out a lab's tool had, its tests get none but the network that is asked for now."""
    closed = {"network": "none", **order.options, "ports": (), "host_ports": (), "socket": False, "history": 0}
    if lab and not order.projects:
        order = replace(order, projects=project_files(store, lab))
    plan = make_plan(replace(order, options=closed, mode="idle"), confirm, lab)
    plan = replace(plan, binds=[replace(bind, writable=False) for bind in plan.binds])
    return plan, [snapshot for snapshot, _ in snapshots_of(store, plan.sources, plan.options, lab)]
