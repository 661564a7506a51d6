"""Working out what applying a lab would do to one repository. Nothing but git objects is written."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.labs import base_branch
from patchlab.labs.apply.options import ApplyOptions, RepositoryApply
from patchlab.labs.apply.selection import remaining_sessions, target_of, without_later_sessions
from patchlab.labs.apply.steps import commit_steps
from patchlab.labs.base_branch import short
from patchlab.labs.lab import Lab
from patchlab.labs.merged_by_git import with_merged_work
from patchlab.labs.stashed_files import merge_base
from patchlab.records.lab import Repository, RepositoryState, Transition
from patchlab.workspace import branches
from patchlab.workspace.checkout import obstacles
from patchlab.workspace.conversion import to_working
from patchlab.workspace.host import Host, find_host, open_host
from patchlab.workspace.markers import newly_marked
from patchlab.workspace.merge import lab_copy_name, merge_keeping_both, still_marked
from patchlab.workspace.paths import below, collides_with
from patchlab.workspace.private import Private, find_private
from patchlab.workspace.snapshot import Snapshot, take_snapshot
from patchlab.workspace.store import FOLDER, Change, Store, as_edits

_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_BOTH_CHANGED = "the lab and the host both changed them"
_PRIVATE = "a hidden edit or an untracked file of yours"


def plan_application(lab: Lab, recorded: Repository, options: ApplyOptions) -> RepositoryApply:
    root, store = recorded.root, lab.store
    # Sessions that cancel out still have something to apply if the host has merged only the first.
    # So does a revision that was rewound.
    may_have_work = recorded.unapplied or options.revision is not None
    if recorded.base == recorded.result and not (may_have_work and Path(root).is_dir()):
        return RepositoryApply(root, "nothing")
    host = open_host(store.context, root)
    repository = with_merged_work(lab, recorded, host, "HEAD")
    if recorded.base == repository.base == repository.result and options.revision is None:
        return RepositoryApply(root, "nothing")
    if base_branch.is_reviewing(lab, host):
        raise PatchlabError(
            "on_lab_branch", f"{lab.branch} is checked out in {root}.", "Switch to the branch that should get the work."
        )
    target, conflicts = target_of(lab, repository, options)
    if conflicts:
        return RepositoryApply(root, "conflict", conflicts=conflicts, reason="that session builds on unapplied ones")
    work = store.changes(repository.base, target)
    touched = [change.path for change in work]
    if gained := store.changed_paths(recorded.base, repository.base):
        store.context.info(
            "already_merged", f"In {root}, git has already brought the lab's work on {name_some(gained)}."
        )
    if not touched and not (gained and target == repository.result):
        return RepositoryApply(root, "nothing")
    marked = still_marked(store, target, set(repository.conflicts).intersection(touched))
    if marked and not options.markers:
        reason = "the lab still has conflict markers in them, or holds both versions"
        return RepositoryApply(root, "conflict", conflicts=marked, reason=reason)
    marked = sorted({*marked, *(() if options.keep_markers else newly_marked(store, work))})
    if marked and not options.markers:
        reason = "the tool left conflict markers in them. If they belong there, --keep-markers applies them as they are"
        return RepositoryApply(root, "conflict", conflicts=marked, reason=reason)

    now = take_snapshot(store, host, repository.mounts, lab.options, also=touched)
    if options.branch:
        application = plan_branch(lab, repository, now, target, options)
    else:
        application = _plan_checkout(lab, repository, now, target, options, marked)
    if transition := application.transition:  # --undo must restore the recorded base, not the merged one.
        before = structs.replace(transition.before, base=recorded.base, unapplied=list(recorded.unapplied))
        application = replace(application, transition=structs.replace(transition, before=before))
    return _for_current_branch(lab, repository, host, application, options)


def _plan_checkout(
    lab: Lab, repository: Repository, now: Snapshot, target: str, options: ApplyOptions, marked: list[str]
) -> RepositoryApply:
    root = repository.root
    merged = merge_keeping_both(lab.store, now.host, _base_for(lab, repository, now.tree, target), now.tree, target)
    changes = lab.store.changes(now.tree, merged.tree)
    if blocked := _blocked(now, changes):
        return RepositoryApply(
            root, "conflict", conflicts=blocked, reason="files that the lab never saw are in the way"
        )
    if merged.conflicts and not options.markers:
        return RepositoryApply(root, "conflict", conflicts=merged.conflicts, reason=_BOTH_CHANGED)

    transition = _transition(lab, repository, now, changes, target, options)
    if conflicts := sorted({*marked, *merged.conflicts}):
        return RepositoryApply(root, "conflict", changes, conflicts, "markers are written", transition=transition)
    if not changes:
        return RepositoryApply(root, "nothing", tree=merged.tree, transition=transition)
    private = _private(lab.store, repository, now)
    if why := _why_not_commit(lab.store, now, changes, options, private):
        return RepositoryApply(root, "working_tree", changes, reason=why, tree=merged.tree, transition=transition)
    steps = commit_steps(lab, without_later_sessions(lab, repository, options), private, now.tree, changes, options)
    return RepositoryApply(root, "committed", changes, steps=steps, tree=merged.tree, transition=transition)


def plan_branch(lab: Lab, repository: Repository, now: Snapshot, target: str, options: ApplyOptions) -> RepositoryApply:
    """For --branch: the lab's work on top of HEAD, without the user's uncommitted changes."""
    store = lab.store
    root, head, private = repository.root, now.head_tree, _private(store, repository, now)
    # An untracked file that the lab has changed is new to the branch.
    untracked = [change.path for change in store.changes(repository.base, target) if change.path in now.untracked]
    added = untracked - store.lookup(head, untracked).keys()
    base = store.edit(_base_for(lab, repository, head, target), dict.fromkeys(added))
    merged = merge_keeping_both(store, now.host, base, head, target)
    inseparable = {
        name for path in private.hidden_paths if path in merged.conflicts for name in (path, lab_copy_name(path))
    }
    if conflicts := sorted(set(merged.conflicts) - inseparable):
        reason = f"{_BOTH_CHANGED}, or the lab's work builds on uncommitted changes to them"
        return RepositoryApply(root, "conflict", conflicts=conflicts, reason=reason)
    done = [step for one in lab.contributions_to(root) for step in one.steps]
    work = [*store.changes(head, merged.tree), *(c for step in done for c in store.changes(step.before, step.after))]
    private = private.with_copied_edits(store.changes(head, repository.base), work)
    screened = private.screen([change for change in store.changes(head, merged.tree) if change.path not in inseparable])
    tree = store.edit(head, screened.edits)
    changes = store.changes(head, tree)
    left_off = {change.path for change in screened.left_off} | (inseparable & private.hidden_paths.keys())
    warning = (
        f"{options.branch} lacks the lab's version of {name_some(left_off)}, where {_PRIVATE} would be published. "
        f"`patchlab apply {lab.id}` brings it to your working tree."
    )
    warnings = [warning] if left_off else []
    covered = without_later_sessions(lab, repository, options)
    steps = commit_steps(lab, covered, private, head, changes, options) if changes else []
    whole = {
        name for step in steps if private.untracked for name in private.untracked_in(store.changes(head, step.tree))
    }
    if whole := whole | (added & as_edits(changes).keys()):
        warnings.append(f"{options.branch} gets untracked files of yours that the lab changed: {name_some(whole, 50)}.")
    return RepositoryApply(
        root,
        "committed" if changes else "nothing",
        changes,
        steps=steps,
        tree=tree,
        transition=_transition(lab, repository, now, changes, target, options),
        exports=target == repository.result and not left_off,
        warnings=warnings,
    )


def _base_for(lab: Lab, repository: Repository, host_tree: str, target: str) -> str:
    return merge_base(lab, structs.replace(repository, result=target), host_tree)


def _private(store: Store, repository: Repository, now: Snapshot) -> Private:
    """The private content that the lab's sandboxes saw, unless it has since been committed."""
    known = base_branch.private_of(store, repository)
    edits = known.edits if repository.seen else find_private(store, now).edits  # Format 1 has no record of them.
    return replace(known, seen=now.tree, public=now.head_tree, edits=edits)


def _for_current_branch(
    lab: Lab, repository: Repository, host: Host, application: RepositoryApply, options: ApplyOptions
) -> RepositoryApply:
    """Applying to a branch built on the lab's base branch moves the lab there. Other branches get a copy."""
    place, ref = base_branch.locate(lab.store, lab, repository, host), host.head_ref()
    transition, lab_branch = application.transition, short(place.branch or place.ref)
    if place.checked_out or place.ref == branches.being_rebased(host):
        return _with_branch(place.branch, application)
    if (worktree := branches.worktree_of(host, place.ref)) and _is_working_in(lab.context, worktree):
        raise PatchlabError(
            "other_worktree",
            f"Lab {lab.id} applies to {host.root}, where {short(ref)} is checked out, and not to this worktree.",
            f"`patchlab patch {lab.id} | git apply` brings its work here.",
        )
    warning = f"Lab {lab.id} belongs to {lab_branch}, but {short(ref)} is checked out in {host.root}."
    if transition and not options.branch:
        applied = [one for one in lab.applies_to(repository.root) if one.ref == place.ref]
        reached = applied[-1].after.head if applied else repository.head
        diverged = place.ref == place.branch and not base_branch.builds_on(lab.store, host, reached)
        if not application.changes:
            reason = f"the lab's work changes nothing on {short(ref)}"
            application = RepositoryApply(application.root, "nothing", reason=reason, tree=application.tree)
        elif diverged:
            whole = transition.after.base == repository.result and application.outcome == "committed"
            after = structs.replace(transition.before, files=transition.after.files)
            application = replace(application, transition=structs.replace(transition, after=after), exports=whole)
            warning += f" That gets a copy of the work, which stays unapplied on {lab_branch}."
        else:
            application = _with_branch(base_branch.here(host).branch, application)
            warning += " That gets the work, and the lab moves with it."
    return replace(application, warnings=[warning, *application.warnings])


def _is_working_in(context: Context, worktree: Path) -> bool:
    found = find_host(context, context.working_folder)
    return bool(found and found.root == worktree)


def _with_branch(branch: str | None, application: RepositoryApply) -> RepositoryApply:
    if not (transition := application.transition):
        return application
    after = structs.replace(transition.after, branch=branch)
    return replace(application, transition=structs.replace(transition, after=after))


def _blocked(now: Snapshot, changes: Sequence[Change]) -> list[str]:
    """A merge can follow a rename to a path that the snapshot did not look at."""
    prefixes = [mount.prefix for mount in now.mounts]
    unseen = [c.path for c in changes if c.path in now.hidden or all(below(c.path, p) is None for p in prefixes)]
    return sorted({*unseen, *obstacles(now.host.root, changes)})


def _transition(
    lab: Lab, repository: Repository, now: Snapshot, changes: Sequence[Change], target: str, options: ApplyOptions
) -> Transition:
    done = lab.contributions_to(repository.root)
    written = [(repository.result, repository.raw), *((one.after, one.raw) for one in reversed(done))]
    present = lab.store.lookup(now.raw, [change.path for change in changes])
    before = lab.store.edit(
        lab.store.empty_tree, {path: entry for path, entry in present.items() if entry.mode != FOLDER}
    )
    after = lab.store.edit(lab.store.empty_tree, to_working(lab.store, now.host, as_edits(changes), written))
    remaining = remaining_sessions(lab, repository, target, options)
    return Transition(
        repository.root,
        now.host.head_ref(),
        RepositoryState(now.head, before, repository.base, list(repository.unapplied), repository.branch),
        RepositoryState(now.head, after, target, remaining, repository.branch),
    )


def _why_not_commit(
    store: Store, now: Snapshot, changes: Sequence[Change], options: ApplyOptions, private: Private
) -> str | None:
    if options.no_commit:
        return "--no-commit was given"
    git_folder = now.host.git_path("HEAD").parent
    if any((git_folder / name).exists() for name in _IN_PROGRESS):
        return "a merge or rebase is under way"
    dirty = set(store.changed_paths(now.head_tree, now.tree))
    dirty.update(now.host.git.fields("diff-index", "--cached", "-z", "--name-only", now.head_tree))
    is_dirty = collides_with(dirty)
    if any(is_dirty(change.path) for change in changes):
        return "files that it touches hold uncommitted work"
    if private.screen(changes).edits != as_edits(changes):
        return f"a commit would publish {_PRIVATE}"
    return None
