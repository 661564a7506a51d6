"""Working out what publishing one repository would send. Nothing but git objects is written."""

from dataclasses import dataclass, replace
from itertools import pairwise

from patchlab.errors import PatchlabError, name_some
from patchlab.evidence.report import Report
from patchlab.forges import pull_requests
from patchlab.forges.programs import Forge, find_forge
from patchlab.forges.pull_requests import PullRequest
from patchlab.labs.lab import Lab
from patchlab.labs.publish.commits import Commits, plan_commits
from patchlab.labs.publish.description import body_of, title_of
from patchlab.labs.publish.destination import Destination, find_destination
from patchlab.labs.publish.work import Work, find_work
from patchlab.labs.review import status
from patchlab.records.lab import Repository
from patchlab.workspace.ancestry import common_ancestor
from patchlab.workspace.git import lines
from patchlab.workspace.hazards import may_run_on_host
from patchlab.workspace.merge import merge
from patchlab.workspace.secrets import written_secrets


@dataclass(frozen=True)
class PublishOptions:
    branch: str | None = None
    remote: str | None = None
    draft: bool = False
    pr: bool = True


@dataclass(frozen=True)
class RepositoryPublish:
    root: str
    work: Work
    destination: Destination
    commits: Commits
    existing: dict[str, str]  # The host's commits that the remote lacks, oldest first: id to message.
    files: dict[str, str]  # The status of each path in those and in the new commits.
    title: str
    body: str
    forge: Forge | None = None  # None if no pull request is opened or updated.
    request: PullRequest | None = None  # The open one.
    reason: str | None = None  # Why there is no `forge`.
    link: str | None = None  # Where the user can open one.
    pushed: str | None = None


def plan_publication(
    lab: Lab, repository: Repository, branch: str, options: PublishOptions, evidence: Report | None
) -> RepositoryPublish | None:
    """None if the remote needs nothing."""
    work = find_work(lab, repository, branch)
    destination = find_destination(work, branch, options.remote, lab.record.publications.get(repository.root))
    if not _adds_to_base(lab, work, destination):
        return None
    remote, previous = destination.remote, destination.previous
    tip = remote.fetch(branch) if branch in remote.branches else None
    commits = plan_commits(lab, work, branch, tip, previous.commit if previous else None)
    existing = _messages(work, remote.lacks((commits.first and commits.first.merged) or commits.parent))
    files = _files(lab, work, commits, list(existing))
    _require_no_secrets(lab, work, list(existing))
    for warning in work.application.warnings:
        lab.context.warn("publish_warning", warning)
    if risky := [path for path in files if path in work.paths and may_run_on_host(path)]:
        message = f"The work changes files that the forge may run once they are pushed: {name_some(risky)}."
        lab.context.warn("publish_hazard", message)
    if repository.parent:
        message = f"{repository.root} is a submodule. The branch of {repository.parent} does not get its new commit."
        lab.context.warn("publish_submodule", message)
    tree = commits.last.tree if commits.last else lab.store.tree_of(commits.unchanged or work.tree)
    title, body = title_of(lab, repository.root), body_of(lab, repository, evidence, tree)
    planned = RepositoryPublish(repository.root, work, destination, commits, existing, files, title, body)
    return _with_forge(lab, planned, options)


def _adds_to_base(lab: Lab, work: Work, destination: Destination) -> bool:
    store, host, remote = lab.store, work.host, destination.base_remote
    base = remote.fetch(destination.base)
    if not (common := common_ancestor(host, work.start, base)):
        raise PatchlabError(
            "unrelated_remote",
            f"{host.root} shares no commit with {destination.base} on {remote.name}, so nothing was pushed.",
            "Check --remote. In a shallow clone, run `git fetch --unshallow`.",
        )
    paths = {*work.paths, *store.changed_paths(work.trees[0], work.tree)}

    def adds(since: str, tree: str) -> bool:
        merged = merge(store, store.tree_of(since), store.tree_of(base), tree)
        return not paths.isdisjoint([*merged.conflicts, *store.changed_paths(base, merged.tree)])

    if adds(common, work.tree):
        return True
    published = destination.previous and host.resolve(f"{destination.previous.commit}^{{commit}}")
    if not published or store.tree_of(published) == work.tree:
        return False
    if common != base and adds(published, work.tree):
        raise PatchlabError(
            "behind_base",
            f"{destination.base} on {remote.name} has work that lab {lab.id} has since taken back.",
            f"Pull it in {host.root}, and publish again.",
        )
    # Work that was published and then withdrawn must not stay on the open branch.
    is_open = destination.branch in destination.remote.branches
    return is_open and adds(common_ancestor(host, published, base) or common, store.tree_of(published))


def _require_no_secrets(lab: Lab, work: Work, commits: list[str]) -> None:
    """The user's own unpushed commits have passed none of the checks that the lab's have."""
    found = {path for changes in lab.store.changes_by(commits).values() for path in written_secrets(lab.store, changes)}
    if found:
        raise PatchlabError(
            "unpushed_secrets",
            f"Commits in {work.host.root} that the remote lacks hold secrets: {name_some(found)}. Nothing was pushed.",
            "Take the files out of those commits. If they may be public, push the commits yourself first.",
        )


def _messages(work: Work, commits: list[str]) -> dict[str, str]:
    listing = ("rev-list", "--no-walk=unsorted", "--no-commit-header", "--format=%x00%H %B", "--stdin")
    rows = work.host.git.run(*listing, stdin=lines(commits)).decode(errors="replace") if commits else ""
    return {commit: message.strip() for commit, _, message in (row.partition(" ") for row in rows.split("\0")[1:])}


def _files(lab: Lab, work: Work, commits: Commits, existing: list[str]) -> dict[str, str]:
    """A file that one commit adds and another removes leaves the machine too."""
    store = lab.store
    trees = work.trees[commits.skipped :]
    if commits.first and commits.first.merged:
        trees = [work.trees[0], *trees]
    elif commits.first:
        trees = [store.tree_of(commits.parent), *trees]
    changes = [*store.changes_by(existing).values(), *(store.changes(old, new) for old, new in pairwise(trees))]
    first = {change.path: change for some in reversed(changes) for change in some}
    last = {change.path: change for some in changes for change in some}
    return {path: status(first[path]._replace(new=last[path].new)) for path in sorted(first)}


def _with_forge(lab: Lab, planned: RepositoryPublish, options: PublishOptions) -> RepositoryPublish:
    if not (proposal := planned.destination.proposal):
        return replace(planned, reason="the remote is not on a forge")
    forge = find_forge(lab.context, proposal.target)
    link = pull_requests.link_to_open(forge.kind if forge else None, proposal)
    if not options.pr:
        return replace(planned, reason="--no-pr was given", link=link)
    if forge is None:
        return replace(planned, reason=f"neither gh nor glab is signed in to {proposal.target.server}", link=link)
    if not forge.installed:
        return replace(planned, reason=f"{forge.program} is not installed", link=link)
    try:
        request = pull_requests.find_open(forge, proposal)
    except PatchlabError as error:
        raise PatchlabError(error.code, error.message, f"{error.hint} --no-pr only pushes.") from error
    if request and request.base != proposal.base:
        lab.context.warn("base_differs", f"{request.url} is for {request.base}, not {proposal.base}, and stays so.")
    body = pull_requests.with_own_part(request.body if request else "", planned.body)
    return replace(planned, forge=forge, request=request, title=request.title if request else planned.title, body=body)
