"""The branch that a lab belongs to, and reading that branch while another is checked out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from patchlab.errors import PatchlabError
from patchlab.labs.lab import Lab
from patchlab.planning.ref_settings import RefSettings, copy_settings, project_file_at, settings_in
from patchlab.records.lab import Options, Repository
from patchlab.settings.project import FILE_NAME, ProjectFile
from patchlab.workspace import branches
from patchlab.workspace.ancestry import common_ancestor, is_ancestor
from patchlab.workspace.branch_snapshot import scratch_checkout, snapshot_of_branch
from patchlab.workspace.host import Host, open_host
from patchlab.workspace.merge import merge
from patchlab.workspace.paths import join
from patchlab.workspace.private import Private
from patchlab.workspace.snapshot import Snapshot
from patchlab.workspace.store import IDENTITY, Store, as_edits


@dataclass(frozen=True)
class HostRef:
    """Where a lab finds one of its hosts."""

    branch: str | None  # The ref that the lab belongs to from now on.
    ref: str = "HEAD"  # HEAD means the working tree. Anything else is a branch or commit that is not checked out.
    moved: bool = False  # Whether --onto has changed the branch.

    @property
    def checked_out(self) -> bool:
        return self.ref == "HEAD"


def short(ref: str | None) -> str:
    if ref and ref.startswith("refs/heads/"):
        return ref.removeprefix("refs/heads/")
    if ref and ref.startswith("refs/remotes/"):
        return ref.removeprefix("refs/remotes/")
    return "a detached HEAD" if ref in (None, "HEAD") else f"commit {ref:.12}"


def can_be_checked_out(branch: str | None) -> bool:
    """False for a remote branch or a commit, which --from and --pr can make a lab belong to."""
    return branch is None or branch.startswith("refs/heads/")


def here(host: Host) -> HostRef:
    ref = host.head_ref()
    return HostRef(None if ref == "HEAD" else ref)


def check_onto(lab: Lab, onto: str) -> None:
    if onto == lab.branch or (
        onto == "HEAD" and any(is_reviewing(lab, open_host(lab.context, one.root)) for one in lab.top_level)
    ):
        raise PatchlabError("on_lab_branch", f"{lab.branch} is the lab's own branch.", "Name one of yours.")
    if not any(_named(open_host(lab.context, one.root), onto) for one in lab.top_level):
        raise PatchlabError(
            "unknown_branch",
            f"There is no branch '{onto}' in {', '.join(one.root for one in lab.top_level)}.",
            "--onto takes a local branch, or HEAD for whatever is checked out.",
        )


def locate(store: Store, lab: Lab, repository: Repository, host: Host, onto: str | None = None) -> HostRef:
    present, branch = here(host), repository.branch
    if branch and branch != present.branch and not host.resolve(f"{branch}^{{commit}}"):
        branch = branches.new_name_of(host, branch)
    if onto and (named := _named(host, onto)):
        return replace(named, moved=not branch or named.branch != branch)
    # `git submodule update` detaches HEAD, so a submodule stays behind only when it is switched to another branch.
    if (branch and branch == present.branch) or (repository.parent and not (branch and present.branch)):
        return present
    head = last_head(repository, host)
    if branch:
        # The user may have gone on to the branch that `apply --branch` made.
        made = repository.exported_as
        followed = made and is_ancestor(host, made, "HEAD") and not is_ancestor(host, made, branch)
        return present if followed and builds_on(store, host, head) else HostRef(branch, branch)
    if head is None:
        return present
    rewritten = not repository.branch and present.branch and branches.has_been_at(host, present.branch, head)
    reviewing = is_reviewing(lab, host) or head != host.head() == repository.tip
    return (
        present if not reviewing and (rewritten or builds_on(store, host, head)) else HostRef(repository.branch, head)
    )


def locate_submodule(repository: Repository | None, host: Host, commit: str | None) -> HostRef:
    """For a submodule whose parent's branch is not checked out. `commit` is that branch's new pointer to it."""
    branch, head = (repository.branch, last_head(repository, host)) if repository else (None, None)
    for ref in filter(None, (commit, branch, head)):
        if found := host.resolve(f"{ref}^{{commit}}"):
            return here(host) if found == host.head() else HostRef(branch if ref == branch else None, ref)
    return here(host)


def last_head(repository: Repository, host: Host) -> str | None:
    """The commit that the lab last saw, if the host still has it."""
    if repository.seen:
        return repository.head and host.resolve(f"{repository.head}^{{commit}}")
    # A record of format 1 does not say. In a baseline or sync commit, the host's side is the last parent.
    commit = repository.tip
    while described := host.git.attempt("log", "--no-show-signature", "-1", "--format=%ce %P", commit, "--"):
        committer, *parents = described.split(" ")
        if committer != IDENTITY["GIT_COMMITTER_EMAIL"]:
            return commit
        if not (commit := parents[-1]):
            break
    return None


def builds_on(store: Store, host: Host, commit: str | None) -> bool:
    """Whether HEAD has all that a commit has, if only by a squash or a rebase."""
    head = host.head()
    if commit is None or commit == head:
        return True
    common = common_ancestor(host, commit, "HEAD")
    if common == commit or not common or not head:
        return common == commit
    ours = store.tree_of(head)
    merged = merge(store, store.tree_of(common), ours, store.tree_of(commit))
    return merged.tree == ours and not merged.conflicts


def files_at(store: Store, lab: Lab, repository: Repository | None, host: Host, place: HostRef) -> str:
    """The tree of a place that is not checked out, with the uncommitted work that the lab saw there.

    That work may be in a stash or have been carried along. Only the branch's working tree can show that it is gone.
    """
    tip = store.tree_of(host.resolve(place.ref) or place.ref)
    if repository is None or place.moved:
        return tip
    head = last_head(repository, host)
    then = store.tree_of(head) if head else (repository.head and repository.publishable) or store.empty_tree
    # Files that an apply has committed are taken from the branch.
    committed = {
        path
        for one in lab.applies_to(repository.root)
        if one.before.head != one.after.head and place.ref == place.branch
        for path in store.changed_paths(one.before.base, one.after.base)
    }
    uncommitted = [change for change in store.changes(then, repository.base) if change.path not in committed]
    merged = merge(store, then, tip, store.edit(then, as_edits(uncommitted)))
    return store.edit(merged.tree, dict.fromkeys(merged.conflicts) | store.lookup(tip, merged.conflicts))


def snapshot_at(
    store: Store, lab: Lab, repository: Repository | None, present: Snapshot, place: HostRef, options: Options
) -> Snapshot:
    """`present` is the snapshot of the working tree."""
    if place.checked_out:
        return present
    tree = files_at(store, lab, repository, present.host, place)
    if repository is None or place.moved:
        return snapshot_of_branch(store, present, place.ref, tree, options, {})
    uncommitted = store.changes(store.tree_of(present.host.resolve(place.ref) or place.ref), tree)
    stored = store.lookup(repository.result, [change.path for change in uncommitted])
    written = store.lookup(repository.raw, [c.path for c in uncommitted if c.new and c.new == stored.get(c.path)])
    snapshot = snapshot_of_branch(store, present, place.ref, tree, options, written)
    added = [change.path for change in uncommitted if not change.old]
    staged = store.lookup(repository.publishable or store.empty_tree, added)
    hidden = {edit.path for edit in private_of(store, repository).edits}
    return replace(snapshot, untracked=set(added) - staged.keys(), unchecked=snapshot.unchecked | hidden)


def project_files(store: Store, lab: Lab, onto: str | None = None) -> RefSettings:
    """The settings of the lab's branch. Where a local branch agrees with HEAD, the working tree's count."""
    files, copies, refs = dict[Path, ProjectFile | None](), dict[Path, Path](), dict[Path, str]()
    for repository in lab.top_level:
        host = open_host(store.context, repository.root)
        store.borrow_from(host)
        if (place := locate(store, lab, repository, host, onto)).checked_out:
            continue
        folders = [host.root / mount.prefix for mount in repository.mounts]
        folders += [Path(lab.options.project)] if lab.options.project else []
        inside = ["/".join(one.relative_to(host.root).parts) for one in folders if one.is_relative_to(host.root)]
        prefixes, apart = list(dict.fromkeys(["", *inside])), not can_be_checked_out(place.branch)
        tree, head = files_at(store, lab, repository, host, place), host.head() or store.empty_tree
        paths = {join(prefix, FILE_NAME): prefix for prefix in prefixes}
        wanted, present = store.lookup(tree, paths), store.lookup(head, paths)
        differing = [prefix for path, prefix in paths.items() if apart or wanted.get(path) != present.get(path)]
        files |= {host.root / prefix: project_file_at(store, tree, host.root, prefix) for prefix in differing}
        others = settings_in(store, tree, prefixes)
        if apart or others != settings_in(store, head, prefixes):
            copies[host.root] = copy_settings(store, others)
        if differing or host.root in copies:
            refs[host.root] = place.branch if apart and place.branch else place.ref
    return RefSettings(files, copies, refs)


def private_of(store: Store, repository: Repository) -> Private:
    seen = repository.seen or repository.base
    return Private.load(store, seen, repository.publishable or seen, repository.private)


@contextmanager
def conversion_host(store: Store, repository: Repository) -> Iterator[Host]:
    """The host to ask about line endings and filters: it has the attributes of the lab's branch."""
    host = open_host(store.context, repository.root)
    if repository.branch == host.head_ref() or (not repository.branch and repository.head in (None, host.head())):
        yield host
    else:
        with scratch_checkout(store, host, repository.base) as view:
            yield view


def _named(host: Host, name: str) -> HostRef | None:
    present, ref = here(host), f"refs/heads/{name}"
    if name == "HEAD" or ref == present.branch:
        return present
    return HostRef(ref, ref) if host.git.attempt("show-ref", "--verify", ref) else None


def is_reviewing(lab: Lab, host: Host) -> bool:
    return host.head_ref() == f"refs/heads/{lab.branch}"
